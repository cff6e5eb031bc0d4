#include "cli/diagnose.hpp"

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/secrets.hpp"
#include "cli/progress_bar.hpp"
#include "readers/read_inputs.hpp"
#include "report/formats.hpp"

namespace shardwise {
namespace {

/// Other files in a folder are worth naming only when they are all there is.
void warn_about_inputs(const Job& job, std::ostream& err) {
  constexpr int kMostLines = 12;
  int count = 0;
  for (const bool bystanders : {false, true}) {
    for (const Input& input : job.inputs) {
      if (input.note.empty() || input.bystander != bystanders) continue;
      if ((bystanders && !job.timelines.empty()) || ++count > kMostLines) continue;
      const std::string_view outcome = input.status == InputStatus::kSkipped   ? "skipped: "
                                       : input.status == InputStatus::kPartial ? "partly read: "
                                                                               : "";
      err << safe_to_show(fmt::format("shardwise: {}: {}{}", input.path, outcome, input.note))
          << '\n';
    }
  }
  if (count > kMostLines) err << fmt::format("shardwise: and {} more files\n", count - kMostLines);
}

bool meets_threshold(Verdict verdict, std::string_view fail_on) {
  if (fail_on.empty()) return false;
  return verdict == Verdict::kCause || (verdict == Verdict::kSuspect && fail_on == "suspect");
}

}  // namespace

int run_diagnose(const DiagnoseOptions& options, const Console& console) {
  Job job;
  state_flags(options.flags, job);
  if (options.paths.empty()) {
    throw UsageError(
        "give a trace or a folder of traces; 'shardwise explain capture' shows how to record them");
  }
  {
    ReadProgress progress;
    const ProgressBar bar(progress, console.shows_progress ? &console.err : nullptr);
    read_inputs(options.paths, options.threads, progress, job);
  }
  warn_about_inputs(job, console.err);
  if (job.timelines.empty()) {
    throw UsageError(
        fmt::format("no usable PyTorch profiler trace in {}{}; 'shardwise explain capture' shows "
                    "how to record one",
                    options.paths.front() == "-" ? "standard input" : options.paths.front(),
                    options.paths.size() > 1 ? " or the other paths" : ""));
  }

  const Report report = diagnose(std::move(job));
  if (options.format == "json") {
    console.out << render_json(report);
  } else if (options.format == "markdown") {
    console.out << render_markdown(report);
  } else {
    console.out << render_text(report, {console.colour, options.details, console.width});
  }
  return meets_threshold(report.verdict, options.fail_on) ? kThresholdMet : kRan;
}

}  // namespace shardwise
