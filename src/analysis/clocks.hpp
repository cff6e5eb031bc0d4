#pragma once

#include <optional>
#include <vector>

#include "analysis/analysis.hpp"

namespace shardwise {

/// How far the clock of each of `analysis.ranks` is ahead of the first one's, taking the members of
/// a collective to finish together. Nothing for a rank that shares no collective with an earlier.
std::vector<std::optional<Nanos>> clock_offsets(const Analysis& analysis);

}  // namespace shardwise
