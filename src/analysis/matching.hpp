#pragma once

#include <optional>
#include <vector>

#include "analysis/rank_analysis.hpp"

namespace shardwise {

/// Finds each collective on the other ranks, and sets its `match`, `wait` and `last_rank`.
/// Hosts' clocks need not agree: they are aligned by the ends of the collectives themselves.
void match_collectives(std::vector<RankAnalysis>& ranks, std::optional<int> world_size);

}  // namespace shardwise
