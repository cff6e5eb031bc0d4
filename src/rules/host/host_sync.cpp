#include <fmt/format.h>

#include "base/secrets.hpp"
#include "base/units.hpp"
#include "rules/catalogue.hpp"

namespace shardwise {

std::optional<Finding> check_host_sync(const RuleContext& context) {
  const Analysis& analysis = context.analysis;
  if (!context.on_gpu() || !analysis.has_steps || context.serious("launch-blocking") != nullptr ||
      context.serious("cpu-offload") != nullptr || context.serious("recompilation") != nullptr) {
    return {};
  }
  // Reading the loss and copying a batch are usual, and cost little.
  constexpr double kFewestCalls = 5;
  constexpr double kCallsThatProve = 20;
  const double calls = analysis.per_step(
      [](const Step& step) { return static_cast<double>(step.host_syncs.count); });
  if (calls < kFewestCalls) return {};
  // Unblocked, the host would have been ahead by that long, and could have filled as much idling.
  const double blocked = analysis.seconds_per_step([](const Step& s) { return s.host_syncs.time; });
  const double idle = analysis.mean[Part::kHostGap];
  const double lost = std::min(blocked, idle);
  const std::optional<Severity> severity = context.severity(lost, calls >= kCallsThatProve);
  if (!severity) return {};
  return Finding{
      .severity = *severity,
      .summary =
          fmt::format("the host stops for the GPU {} times a step, and the GPU then runs dry",
                      format_number(calls)),
      .seconds_lost = lost,
      .evidence = {context.computed(fmt::format(
          "the host is blocked for {}, longest in {}; the GPU idles for {}",
          format_seconds(blocked), quoted_name(analysis.ranks.front().timeline->main_sync.name),
          context.cost(idle)))},
      .fix =
          "keep values on the GPU inside the step: no .item(), .cpu(), .nonzero(), boolean masks "
          "or printing of tensors. Copy with non_blocking=True from pinned memory, and log every "
          "few steps.",
      .confirm = "list the lines that block: torch.cuda.set_sync_debug_mode(\"warn\")"};
}

}  // namespace shardwise
