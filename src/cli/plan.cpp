#include "cli/plan.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/parallel.hpp"
#include "base/secrets.hpp"
#include "base/text.hpp"
#include "cli/job_files.hpp"
#include "predict/from_job.hpp"
#include "report/plan_formats.hpp"
#include "report/what_if_formats.hpp"
#include "rules/pace.hpp"

namespace shardwise {
namespace {

predict::Outcome<predict::Plan> model_plan(const Job& job) {
  const predict::Outcome<predict::Workload> stated = predict::workload_from(job);
  if (!stated) return stated.refusal();
  predict::Workload workload = *stated;
  use_listed_link(job, workload);
  return predict::make_plan(workload);
}

std::string render_plan(const predict::Plan& plan, const std::string& format,
                        const TextStyle& style) {
  if (format == "json") return render_plan_json(plan);
  return format == "markdown" ? render_plan_markdown(plan) : render_plan_text(plan, style);
}

/// Other flags describe a job that the traces did not run, which only the cost model can answer.
bool asks_only_for_replay(const JobFlags& flags) {
  return std::ranges::all_of(flags, [](const auto& flag) {
    return is_any(flag.first, {"--inter-node", "--network", "--nodes", "--gpus-per-node"});
  });
}

}  // namespace

int run_plan(const PlanOptions& options, const Console& console) {
  Job job;
  state_flags(options.flags, job);
  read_job_files(options.paths, default_thread_count(), console, job);
  for (const std::string& warning : job.warnings)
    console.err << "shardwise: " << safe_to_show(warning) << '\n';
  const TextStyle style{console.colour, options.details, console.width};
  const predict::Outcome<predict::Plan> plan = model_plan(job);
  std::string output = plan ? render_plan(*plan, options.format, style) : "";
  const bool replays =
      options.mends_straggler || (!job.timelines.empty() && asks_only_for_replay(options.flags));
  if (!plan && !replays) throw UsageError(plan.refusal().message);
  if (replays) {
    const predict::Outcome<WhatIfReport> what_if = answer_what_if(job, options.mends_straggler);
    if (!what_if && (!plan || options.mends_straggler)) throw UsageError(what_if.refusal().message);
    if (what_if && options.format == "json") {
      output = render_what_if_json(*what_if, output);
    } else if (what_if) {
      output = (options.format == "markdown" ? render_what_if_markdown(*what_if)
                                             : render_what_if_text(*what_if, style)) +
               (plan ? "\nThe cost model, which does not use the recorded times, adds:\n\n" + output
                     : "");
    }
  }
  console.out << output;
  return kRan;
}

}  // namespace shardwise
