#pragma once

#include "analysis/rank_analysis.hpp"

namespace shardwise {

/// Divides each step and phase of a rank into parts, and gives each collective its share. Needs
/// the collectives matched and the warm-up marked.
void break_down(RankAnalysis& rank);

/// When, inside `window`, the rank was in each part. The sets tile it.
EnumArray<Part, IntervalSet> locate_parts(const RankAnalysis& rank, Interval window);

}  // namespace shardwise
