#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "analysis/rank_analysis.hpp"

// What one rank did, stretch by stretch, for the timeline.
namespace shardwise::html {

/// As in assets/lanes.js. The first kinds are the parts of a step.
inline constexpr int kKinds = 64;
inline constexpr int kNothing = kKinds - 1;

/// Then, for each operation, one kind for each of these.
inline constexpr Part kCallStates[] = {Part::kTransfer, Part::kUnsplit, Part::kPeerWait};

constexpr int kind_of_call(CollectiveOp op, Part state) {
  const auto index = std::ranges::find(kCallStates, state) - kCallStates;
  return static_cast<int>(Part::kCount) +
         static_cast<int>(std::ssize(kCallStates) * static_cast<int>(op) + index);
}
static_assert(kind_of_call(CollectiveOp::kCount, Part::kTransfer) <= kNothing);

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
