#pragma once

#include <cstdint>
#include <vector>

#include "analysis/rank_analysis.hpp"

// What one rank did, stretch by stretch, for the timeline.
namespace shardwise::html {

/// As in assets/lanes.js. The first kinds are the parts of a step.
inline constexpr int kKinds = 32;
inline constexpr int kNothing = kKinds - 1;

constexpr int kind_of_call(CollectiveOp op, bool is_waiting) {
  return static_cast<int>(Part::kCount) + 2 * static_cast<int>(op) + (is_waiting ? 1 : 0);
}
static_assert(kind_of_call(CollectiveOp::kCount, false) <= kNothing);

struct Stretch {
  Interval span;
  int kind = kNothing;
};
/// In order of time, without overlaps.
using Lane = std::vector<Stretch>;

/// The parts into which the breakdown divides `window`.
Lane work_lane(const RankAnalysis& rank, Interval window);
/// Its collectives, hidden or not. Of two that overlap, the earlier is shown.
Lane call_lane(const RankAnalysis& rank, Interval window);

/// The lane from `origin` on, as assets/lanes.js reads it. Neighbours shorter than `grain` are
/// pooled by kind, which keeps each kind's time and moves it by about one grain at most.
std::vector<std::int64_t> pack_lane(const Lane& lane, Nanos origin, Nanos tick, Nanos grain);

}  // namespace shardwise::html
