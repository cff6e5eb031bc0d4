#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.hpp"
#include "base/units.hpp"
#include "predict/collectives.hpp"
#include "predict/framework_settings.hpp"
#include "predict/memory.hpp"
#include "rules/catalogue.hpp"
#include "rules/stated_facts.hpp"

namespace shardwise {
namespace {

using predict::Workload;

struct OtherSharding {
  std::string_view name;
  Pace::Change change;
};

/// DeepSpeed's own ways to shard within a node have reports of a broken loss, so it gets stage 2.
OtherSharding other_sharding(const Job& job) {
  const OtherSharding hybrid{"hybrid sharding", [](Workload& workload) {
                               workload.layout.strategy = Strategy::kHybridShard;
                               workload.layout.shard_degree = 0;
                               if (workload.data_parallel_in_node() < 2)
                                 workload.layout.tensor_parallel = 1;
                             }};
  const OtherSharding zero2{"ZeRO stage 2", [](Workload& workload) {
                              workload.layout.strategy = Strategy::kShardGradOp;
                            }};
  return job.framework.value() == Framework::kDeepSpeed || job.gpus_per_node.value() == 1 ? zero2
                                                                                          : hybrid;
}

void advise(const RuleContext& context, const OtherSharding& other, Finding& finding) {
  const Pace& pace = context.pace;
  if (!pace.workload) {
    finding.fix = fmt::format(
        "use {}, if the model then fits: 'shardwise plan' with --model and --gpu says whether, and "
        "how to set it.",
        other.name);
    return;
  }
  Workload changed = *pace.workload;
  other.change(changed);
  const std::optional<bool> fits = pace.fits(other.change);
  const bool drops_tensor_parallelism =
      changed.layout.tensor_parallel != pace.workload->layout.tensor_parallel;
  const std::string state = format_gibibytes(predict::state_memory(changed).total());
  if (fits == false) {
    finding.severity = Severity::kNote;
    finding.summary += fmt::format(
        "; keep that, since {}{} would not fit: weights and optimizer alone would take {} of each "
        "GPU",
        other.name, drops_tensor_parallelism ? " without tensor parallelism" : "", state);
    finding.fix = "keep the sharding, and repair the link.";
    return;
  }
  const double bytes = predict::inter_node_bytes(changed);
  const double share = pace.inter_node_bytes > 0 ? bytes / pace.inter_node_bytes : 1;
  finding.evidence.push_back(
      {finding.evidence[0].path,
       fmt::format("with {}, {} would leave a node in a step, in place of {}", other.name,
                   format_bytes(bytes), format_bytes(pace.inter_node_bytes))});
  finding.seconds_lost = pace.saving(other.change);
  const Finding* const link = context.serious("slow-interconnect");
  if (!finding.seconds_lost && link != nullptr && link->seconds_lost && share < 1)
    finding.seconds_lost = *link->seconds_lost * (1 - share);
  const std::vector<std::string> settings = predict::settings_for(
      changed, pace.workload->layout, context.job.framework.value().value_or(Framework::kFsdp1));
  finding.fix =
      fmt::format("use {}{}{}. Weights and optimizer then take {} of each GPU{}", other.name,
                  settings.empty() ? "" : ": ", fmt::join(settings, "; "), state,
                  fits ? ", which should fit." : ": check that the activations fit beside them.");
  if (drops_tensor_parallelism) finding.severity = Severity::kNote;
}

}  // namespace

std::optional<Finding> check_stated_full_shard_across_nodes(const RuleContext& context) {
  const Job& job = context.job;
  const auto strategy = job.strategy.find_value(Strategy::kFullShard);
  const Finding* const link = context.serious("slow-interconnect");
  if (!strategy || link == nullptr || context.has_timed_traces() ||
      job.reshards_within_node.value() == true)
    return {};
  const int group = job.shard_degree.value().value_or(0) * job.tensor_parallel.value().value_or(1);
  if (group > 0 && group <= job.gpus_per_node.value()) return {};

  Finding finding{.severity = link->severity == Severity::kCause ? severity_of(strategy->source)
                                                                 : Severity::kSuspect,
                  .summary = fmt::format(
                      "weights are sharded over {} nodes, so every gather crosses the network",
                      job.nodes.value() ? std::to_string(*job.nodes.value()) : "several"),
                  .evidence = {quoted(strategy->source)},
                  .confirm = std::string(kTimeBothWays),
                  .caused_by = "slow-interconnect"};
  advise(context, other_sharding(job), finding);
  // A repaired link hides the gathers, at no cost in memory.
  if (!link->caused_by.empty() ||
      (job.tensor_parallel.value() >= job.gpus_per_node.value().value_or(8) &&
       job.tensor_parallel.value() > 1))
    finding.severity = Severity::kNote;
  if (!finding.is_serious()) finding.seconds_lost.reset();
  return finding;
}

}  // namespace shardwise
