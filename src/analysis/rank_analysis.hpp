#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "analysis/topology.hpp"
#include "job/timeline.hpp"

namespace shardwise {

/// Every instant of a step belongs to exactly one part: the first of these that applies.
enum class Part : std::uint8_t {
  kCompute,
  kTransfer,  ///< a collective moves data, all of its members having arrived
  kUnsplit,   ///< a collective runs, and the ranks present cannot tell transfer from waiting
  kPeerWait,  ///< a collective waits for a member that has not arrived
  kInput,
  kCopy,
  kHostGap,
  kCount
};
using PartTimes = EnumArray<Part, Nanos>;
using PartSeconds = EnumArray<Part, double>;

/// Names the same step on every rank: its number, and how often that number came before.
using StepKey = std::pair<std::int64_t, int>;

struct StepAnalysis {
  const Step* step = nullptr;
  StepKey key;
  bool is_warm_up = false;
  PartTimes parts;
  /// What of `parts` follows the step's last matched collective. Peers feel it in the next step.
  PartTimes tail;
  EnumArray<Phase, PartTimes> phases;
};

/// How much of a collective's group was there to compare with.
enum class Match : std::uint8_t { kNone, kSomeRanks, kAllRanks };

enum class Purpose : std::uint8_t { kOther, kWeights, kGradients, kActivations };

struct CollectiveAnalysis {
  const Collective* collective = nullptr;
  /// From its start until the last member that is present arrived.
  Nanos wait = 0;
  /// Its share of the step's parts. Time that two collectives overlap counts for the earlier.
  Nanos exposed_wait = 0;
  Nanos exposed_run = 0;
  Nanos hidden_run = 0;  ///< after the wait, and behind compute
  /// The largest buffer among the members present. They differ in an all-to-all.
  double largest_bytes = 0;
  /// The same collective on the first rank that it was matched with; null where it was not.
  const CollectiveAnalysis* first_member = nullptr;
  Topology::Placement placement;
  int group_size = 0;  ///< as recorded, or as matching showed it
  int last_rank = -1;  ///< the member that arrived last
  Match match = Match::kNone;
  Purpose purpose = Purpose::kOther;
  bool fills_the_link = false;  ///< its time is set by bandwidth, and not by latency

  /// After the wait. It is all transfer only where every member was matched.
  Interval run() const { return {collective->span.start + wait, collective->span.end}; }
};

inline CollectiveAnalysis unmatched(const Collective& collective) {
  return {.collective = &collective,
          .largest_bytes = collective.bytes(),
          .group_size = collective.group_size};
}

struct RankAnalysis {
  const Timeline* timeline = nullptr;
  std::vector<StepAnalysis> steps;
  std::vector<CollectiveAnalysis> collectives;  ///< parallel to the timeline's
  int steady_steps = 0;
  PartSeconds mean;  ///< over the steady steps

  bool is_steady(const CollectiveAnalysis& entry) const {
    const int step = entry.collective->step;
    return step >= 0 && !steps[static_cast<size_t>(step)].is_warm_up;
  }
};

}  // namespace shardwise
