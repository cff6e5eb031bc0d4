#include "cli/diagnose.hpp"

#include "base/error.hpp"
#include "cli/job_files.hpp"
#include "report/compare.hpp"
#include "report/formats.hpp"

namespace shardwise {

int print_report(const Report& report, const DiagnoseOptions& options, const Console& console) {
  deliver({[&](const TextStyle& style) { return render_text(report, style); },
           [&](Redactor* redactor) { return render_markdown(report, redactor); },
           [&] { return render_json(report); },
           [&](Redactor* redactor) { return render_html(report, redactor); }},
          options.output, console);
  const bool fails = report.verdict == Verdict::kCause
                         ? !options.fail_on.empty()
                         : report.verdict == Verdict::kSuspect && options.fail_on == "suspect";
  return fails ? kThresholdMet : kRan;
}

int run_diagnose(const DiagnoseOptions& options, const Console& console) {
  Job job;
  state_flags(options.flags, job);
  if (options.paths.empty() && options.flags.empty()) {
    throw UsageError(
        "give the job's log, launch script, configs or traces, or a folder of them; or describe it "
        "with flags (see --help)");
  }
  read_job_files(options.paths, options.threads, console, job);
  return print_report(diagnose(std::move(job)), options, console);
}

int run_compare(const DiagnoseOptions& options, const Console& console) {
  // Sizes and times describe the later run; the rest of the flags describe both.
  JobFlags shared = options.flags;
  for (const char* name : {"--nodes", "--step-time", "--tokens-per-s", "--total-time",
                           "--baseline-step-time", "--baseline-total-time"})
    shared.erase(name);
  Job before;
  Job after;
  state_flags(options.flags, after);
  state_flags(shared, before);
  before.step_seconds = after.baseline_step_seconds;
  read_job_files({options.paths.at(0)}, options.threads, console, before);
  read_job_files({options.paths.at(1)}, options.threads, console, after);
  return print_report(compare(std::move(before), std::move(after)), options, console);
}

}  // namespace shardwise
