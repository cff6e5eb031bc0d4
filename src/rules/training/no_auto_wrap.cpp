#include <fmt/format.h>

#include "analysis/traffic.hpp"
#include "base/units.hpp"
#include "rules/catalogue.hpp"

namespace shardwise {

std::optional<Finding> check_no_auto_wrap(const RuleContext& context) {
  const Analysis& analysis = context.analysis;
  const Layout& layout = analysis.layout;
  if (!layout.is_fsdp() || layout.units != 1 || layout.shard_group_size == 0) return {};
  const Traffic gathers =
      sum_traffic(analysis, [](auto& e) { return e.purpose == Purpose::kWeights; });
  // Frozen units are gathered and never reduced, so a lone reduce-scatter does not settle it.
  const double passes =
      analysis.per_step([](auto& s) { return static_cast<double>(s.backward_passes); });
  if (gathers.count > 2 * passes) return {};

  const Traffic state = sum_traffic(analysis, [](const CollectiveAnalysis& entry) {
    return entry.purpose == Purpose::kWeights || entry.purpose == Purpose::kGradients;
  });
  // Smaller units overlap with compute, but full sharding then gathers each of them twice.
  const double hideable =
      std::min(state.exposed_run() + gathers.run, analysis.mean[Part::kCompute]);
  constexpr double kHiddenInPractice = 0.75;  // The first gather and the last scatter stay exposed.
  const double lost = std::max(0.0, kHiddenInPractice * hideable - gathers.run);
  const Severity severity = context.severity(lost, state.is_measured()).value_or(Severity::kNote);
  // On a CPU FSDP overlaps nothing however it is wrapped, so the trace cannot price this.
  return Finding{
      .severity = context.on_cpu() ? std::min(severity, Severity::kSuspect) : severity,
      .summary =
          "FSDP holds the whole model as one unit, so nothing overlaps and all weights are in "
          "memory at once",
      .seconds_lost = context.on_cpu() ? std::nullopt : std::optional(lost),
      .evidence = {context.computed(fmt::format(
          "each pass has one all-gather{} and one reduce-scatter; they are exposed for {}",
          gathers.bytes > 0 ? " of " + format_bytes(gathers.bytes / gathers.count) : "",
          context.cost(state.exposed_run())))},
      .fix = layout.wrapper == Wrapper::kFsdp2
                 ? "call fully_shard on each transformer block before the whole model."
                 : "wrap each transformer block: auto_wrap_policy=ModuleWrapPolicy({YourBlock}) "
                   "(accelerate: fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP).",
      .confirm =
          context.on_cpu() ? "record the job on GPUs, where smaller units overlap compute" : ""};
}

}  // namespace shardwise
