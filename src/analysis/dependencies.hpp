#pragma once

#include <vector>

#include "analysis/rank_analysis.hpp"

namespace shardwise {

/// A collective, tied to the rank's own work. Positions count only that work, from the start of the
/// first steady step, so they hold however long the collectives take.
struct TiedCollective {
  const CollectiveAnalysis* entry = nullptr;
  Nanos ready = 0;   ///< the position from which it can run
  Nanos needed = 0;  ///< the position at which the rank stops until it has ended
  /// Collectives of one lane take turns: all those between nodes, or those of one group inside.
  int lane = 0;
  Nanos service = 0;  ///< the time for which it had its lane

  bool crosses() const { return is_across(entry->placement.crossing); }
};

struct RankDependencies {
  Nanos own_work = 0;  ///< the steady steps, less the time that collectives blocked
  std::vector<TiedCollective> collectives;
};

/// A collective that ends while the rank idles blocked it. One that compute hid is needed where
/// training needs it: weights by the next gather, and gradients by the optimizer.
RankDependencies find_dependencies(const RankAnalysis& rank);

}  // namespace shardwise
