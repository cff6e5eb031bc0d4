#include <fmt/format.h>

#include "analysis/link_rate.hpp"
#include "base/statistics.hpp"
#include "base/units.hpp"
#include "rules/catalogue.hpp"

namespace shardwise {
namespace {

/// fp32 weights, gradients and two Adam moments, or the mixed-precision equivalent.
constexpr double kStateBytesPerParameter = 16;
/// The rest of a GPU is left for activations and gathered units.
constexpr double kMostMemoryForState = 0.6;

std::string hybrid_setting(const Layout& layout, int nodes, int per_node) {
  if (layout.wrapper == Wrapper::kFsdp1) return "sharding_strategy=ShardingStrategy.HYBRID_SHARD";
  if (layout.wrapper == Wrapper::kFsdp2) {
    return fmt::format("give fully_shard a 2-D mesh of shape ({}, {}), replicas first", nodes,
                       per_node);
  }
  return fmt::format("hybrid sharding with {} ranks to a shard group", per_node);
}

}  // namespace

std::optional<Finding> check_full_shard_across_nodes(const RuleContext& context) {
  const Analysis& analysis = context.analysis;
  const Layout& layout = analysis.layout;
  const int per_node =
      analysis.topology.ranks_per_node().value_or(0) /
      std::max({layout.tensor_parallel, context.job.tensor_parallel.value().value_or(1)});
  const int group = layout.shard_group_size;
  // With one rank of the group to a node, there is nothing to shard over inside it.
  if (context.strategy() != Strategy::kFullShard || per_node < 2 || group <= per_node) return {};

  const CollectiveFilter is_sharding = [](const CollectiveAnalysis& entry) {
    return is_across(entry.placement.crossing) &&
           (entry.purpose == Purpose::kWeights ||
            (entry.purpose == Purpose::kGradients &&
             entry.collective->op == CollectiveOp::kReduceScatter));
  };
  const std::optional<LinkRate> link = measure_link(analysis, is_sharding);
  if (!link || !link->is_telling() || link->is_through_layer) return {};
  const Traffic traffic = sum_traffic(analysis, is_sharding);
  const Traffic gradients = sum_traffic(analysis, [&](auto& entry) {
    return is_sharding(entry) && entry.purpose == Purpose::kGradients;
  });

  // Hybrid sharding sends only an all-reduce of the gradients between nodes.
  const int nodes = group / per_node;
  const double hybrid_share =
      ratio(gradients.bytes * ring_traffic_factor(CollectiveOp::kAllReduce, nodes) *
                std::max(layout.tensor_parallel, 1),
            link->bytes_per_step);
  const double saved = traffic.exposed_run() * (1 - hybrid_share);
  const bool is_proven = link->is_measured && analysis.topology.nodes();
  if (context.share(saved) < kSeriousShare) return {};

  const double state = layout.trained_parameters * kStateBytesPerParameter / per_node;
  const auto memory = static_cast<double>(context.job.gpu_memory_bytes.value().value_or(0));
  Finding finding{
      .severity = is_proven ? Severity::kCause : Severity::kSuspect,
      .summary = fmt::format(
          "weights are sharded over {} nodes, so every gather crosses the network", nodes),
      .seconds_lost = saved,
      .evidence = {context.computed(fmt::format(
          "gathers and scatters over {} ranks are exposed for {}; hybrid sharding would send {} of "
          "their bytes between nodes",
          group, context.cost(traffic.exposed_run()), format_percent(hybrid_share)))},
      .caused_by = context.serious("slow-interconnect") != nullptr ? "slow-interconnect" : ""};
  if (memory > 0 && state > kMostMemoryForState * memory) {
    finding.severity = Severity::kNote;
    finding.seconds_lost.reset();
    finding.fix = fmt::format(
        "keep it: sharded inside one node, weights and optimizer state would take about {} of each "
        "GPU's {}. Larger micro-batches spread the same traffic over more work.",
        format_bytes(state), format_bytes(memory));
    return finding;
  }
  finding.fix = fmt::format(
      "shard inside the node and replicate across nodes: {}. Each rank then holds {} times the "
      "weights and optimizer state (about {} for the trained weights, with Adam): check that it "
      "fits.",
      hybrid_setting(layout, nodes, per_node), nodes, format_bytes(state));
  if (link->is_measured)
    finding.confirm = "say where ranks run: shardwise diagnose --nodes N TRACE_FOLDER";
  return finding;
}

}  // namespace shardwise
