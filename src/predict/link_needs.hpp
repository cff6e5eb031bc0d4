#pragma once

#include <optional>

#include "predict/workload.hpp"

namespace shardwise::predict {

// Rates are bytes per second that a node's link delivers, one way. There is none where no bytes
// cross nodes, or where `predict_step` would refuse.

/// The rate at which a step would take `step_seconds`, if the link alone is to blame. None for a
/// step so near the time with a perfect link that the model cannot tell.
std::optional<double> implied_link_rate(const Workload& workload, double step_seconds);

/// The rate from which a faster link would gain at most 10%.
std::optional<double> sufficient_link_rate(const Workload& workload);

}  // namespace shardwise::predict
