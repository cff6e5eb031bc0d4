#pragma once

#include <optional>
#include <vector>

#include "analysis/rank_analysis.hpp"

namespace shardwise {

/// Finds each collective on the other ranks, and sets its `match`, `wait` and `last_rank`.
/// Hosts' clocks need not agree: they are aligned by the ends of the collectives themselves.
/// Where two ranks prove to be from different runs, it returns them and leaves nothing matched.
std::optional<std::pair<int, int>> match_collectives(std::vector<RankAnalysis>& ranks,
                                                     std::optional<int> world_size);

}  // namespace shardwise
