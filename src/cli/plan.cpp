#include "cli/plan.hpp"

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/parallel.hpp"
#include "base/secrets.hpp"
#include "cli/progress_bar.hpp"
#include "predict/from_job.hpp"
#include "readers/read_inputs.hpp"
#include "report/plan_formats.hpp"

namespace shardwise {
namespace {

/// A plan made without a file that the user named would describe another job.
void read_job_files(const std::vector<std::string>& paths, const Console& console, Job& job) {
  {
    ReadProgress progress;
    const ProgressBar bar(progress, console.shows_progress ? &console.err : nullptr);
    read_inputs(paths, default_thread_count(), progress, job);
  }
  bool has_read_any = false;
  for (const Input& input : job.inputs) {
    has_read_any |= input.status != InputStatus::kSkipped;
    if (input.status == InputStatus::kRead || input.bystander) continue;
    console.err << safe_to_show(fmt::format("shardwise: {}: {}: {}", input.path,
                                            name_of(input.status), input.note))
                << '\n';
  }
  if (!has_read_any) throw UsageError("none of the paths holds anything that describes a job");
  for (const std::string& warning : job.warnings) {
    console.err << "shardwise: " << safe_to_show(warning) << '\n';
  }
}

template <typename Value>
Value or_usage_error(const predict::Outcome<Value>& outcome) {
  if (!outcome) throw UsageError(outcome.refusal().message);
  return *outcome;
}

}  // namespace

int run_plan(const PlanOptions& options, const Console& console) {
  Job job;
  state_flags(options.flags, job);
  if (!options.paths.empty()) read_job_files(options.paths, console, job);
  const predict::Plan plan =
      or_usage_error(predict::make_plan(or_usage_error(predict::workload_from(job))));
  if (options.format == "json") {
    console.out << render_plan_json(plan);
  } else if (options.format == "markdown") {
    console.out << render_plan_markdown(plan);
  } else {
    console.out << render_plan_text(plan, {console.colour, options.details, console.width});
  }
  return kRan;
}

}  // namespace shardwise
