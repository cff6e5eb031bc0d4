#include "cli/plan.hpp"

#include "base/error.hpp"
#include "base/parallel.hpp"
#include "base/secrets.hpp"
#include "cli/job_files.hpp"
#include "predict/from_job.hpp"
#include "report/plan_formats.hpp"
#include "rules/pace.hpp"

namespace shardwise {
namespace {

template <typename Value>
Value or_usage_error(const predict::Outcome<Value>& outcome) {
  if (!outcome) throw UsageError(outcome.refusal().message);
  return *outcome;
}

}  // namespace

int run_plan(const PlanOptions& options, const Console& console) {
  Job job;
  state_flags(options.flags, job);
  read_job_files(options.paths, default_thread_count(), console, job);
  for (const std::string& warning : job.warnings)
    console.err << "shardwise: " << safe_to_show(warning) << '\n';
  predict::Workload workload = or_usage_error(predict::workload_from(job));
  use_listed_link(job, workload);
  const predict::Plan plan = or_usage_error(predict::make_plan(workload));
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
