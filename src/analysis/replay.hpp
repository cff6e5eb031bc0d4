#pragma once

#include <optional>
#include <vector>

#include "analysis/analysis.hpp"

namespace shardwise {

struct WhatIf {
  /// What large collectives would get from the link between nodes, in bytes per second.
  std::optional<double> delivered_rate;
  /// Nobody waits for these ranks any more, and their own steps are not counted.
  std::vector<int> mended_ranks;
  double own_work_factor = 1;
};

/// Plays the steady steps again, with each rank's own work as recorded and each collective starting
/// when its last member is ready, and returns the mean step in seconds. Needs steps and a
/// breakdown.
double replay(const Analysis& analysis, const WhatIf& what_if);

}  // namespace shardwise
