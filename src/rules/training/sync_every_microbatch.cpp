#include <fmt/format.h>

#include "analysis/traffic.hpp"
#include "base/units.hpp"
#include "rules/catalogue.hpp"

namespace shardwise {
namespace {

std::string no_sync_fix(const Layout& layout, bool is_replicated) {
  if (layout.wrapper == Wrapper::kFsdp2) {
    return is_replicated
               ? "call model.set_requires_all_reduce(False) for all but the last micro-batch."
               : "call model.set_requires_gradient_sync(False) for all but the last micro-batch.";
  }
  if (layout.wrapper) {
    return "run all but the last micro-batch, forward and backward, under model.no_sync() "
           "(accelerate: accumulate() without sync_each_batch).";
  }
  return "reduce gradients on the last micro-batch only (DeepSpeed does so only at ZeRO stages 0 "
         "and 1).";
}

}  // namespace

std::optional<Finding> check_sync_every_microbatch(const RuleContext& context) {
  const Analysis& analysis = context.analysis;
  const Layout& layout = analysis.layout;
  if (layout.micro_batches < 2) return {};
  // Under hybrid sharding the reduce-scatter stays in the node, and is meant to run each time.
  const bool is_hybrid = context.strategy() == Strategy::kHybridShard;
  bool has_layer = false;
  const auto is_sync = [&](const CollectiveAnalysis& entry) {
    const std::optional<LayerUse>& layer = entry.collective->layer;
    has_layer |= layer.has_value();
    return entry.purpose == Purpose::kGradients && entry.collective->elements > 0 &&
           (!layer || layer->wire_share > 0) &&
           (!is_hybrid || entry.collective->op == CollectiveOp::kAllReduce);
  };
  const Traffic all = sum_traffic(analysis, is_sync);
  const Traffic early = sum_traffic(analysis, [&](const CollectiveAnalysis& entry) {
    return is_sync(entry) && entry.collective->micro_batch < layout.micro_batches - 1;
  });
  if (early.bytes < 0.4 * all.bytes || early.count == 0) return {};

  const bool is_sharded = layout.shard_group_size > 0;
  const bool holds_more = is_sharded && !(is_hybrid && layout.wrapper == Wrapper::kFsdp2);
  const double lost = early.exposed_run();
  const std::optional<Severity> severity = context.severity(lost, early.is_measured());
  if (!severity) return {};
  Finding finding{
      .severity = *severity,
      .summary = fmt::format("gradients are reduced after each of {} micro-batches, where the last "
                             "would do",
                             layout.micro_batches),
      .seconds_lost = lost,
      .basis = early.is_measured() ? Basis::kMeasured : Basis::kEstimated,
      .evidence = {context.computed(
          fmt::format("the micro-batches before the last reduce {}, exposed for {}",
                      format_bytes(early.bytes), context.cost(lost)))},
      .fix = no_sync_fix(layout, is_hybrid)};
  if (has_layer)
    finding.fix =
        "run every backward pass but a step's last inside shardwise.accumulate(). It holds 4 bytes "
        "for each trained weight in each node's host memory.";
  if (!holds_more || has_layer) return finding;

  // Skipping the reduce-scatter keeps whole gradients, which is what sharding was meant to avoid.
  const double whole_gradients = early.bytes / (layout.micro_batches - 1);
  const auto memory = static_cast<double>(context.job.gpu_memory_bytes.value().value_or(0));
  if (memory > 0 && whole_gradients > memory / 4) {
    finding.severity = Severity::kNote;
    finding.fix =
        fmt::format("keep it: without the sync, each GPU would hold {} of unsharded gradients.",
                    format_bytes(whole_gradients));
  } else {
    finding.fix += fmt::format(" Each rank then holds {} of unsharded gradients.",
                               format_bytes(whole_gradients));
  }
  return finding;
}

}  // namespace shardwise
