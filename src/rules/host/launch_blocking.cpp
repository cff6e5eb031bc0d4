#include <fmt/format.h>

#include "base/statistics.hpp"
#include "rules/catalogue.hpp"

namespace shardwise {

std::optional<Finding> check_launch_blocking(const RuleContext& context) {
  // Traces of asynchronous runs show under 1%.
  constexpr double kMostLaunches = 0.8;
  constexpr std::int64_t kFewestKernels = 20;
  const Analysis& analysis = context.analysis;
  Finding finding{
      .severity = Severity::kCause,
      .summary = "each kernel launch waits for its kernel, as CUDA_LAUNCH_BLOCKING=1 makes it",
      .fix =
          "unset CUDA_LAUNCH_BLOCKING (on ROCm: HIP_LAUNCH_BLOCKING and "
          "AMD_SERIALIZE_KERNEL). Look in sourced files, the image and os.environ too."};
  for (const RankAnalysis& rank : analysis.ranks) {
    const Timeline& timeline = *rank.timeline;
    if (timeline.long_kernels < kFewestKernels ||
        ratio(timeline.long_kernels_inside_launch, timeline.long_kernels) < kMostLaunches) {
      continue;
    }
    if (timeline.rank) finding.ranks.push_back(*timeline.rank);
    if (!finding.evidence.empty()) continue;
    finding.evidence.push_back(context.computed(
        fmt::format("{} of {} kernels of 20 us or more end before their launch call returns; "
                    "normally under 1% do",
                    timeline.long_kernels_inside_launch, timeline.long_kernels),
        timeline.rank));
    // The host's work and the collectives would otherwise run behind compute.
    const double serialised =
        rank.mean[Part::kHostGap] + rank.mean[Part::kTransfer] + rank.mean[Part::kUnsplit];
    finding.seconds_lost = std::min(serialised, rank.mean[Part::kCompute]);
  }
  return finding.evidence.empty() ? std::nullopt : std::optional(finding);
}

}  // namespace shardwise
