#pragma once

#include "readers/kineto/host_activity.hpp"

namespace shardwise::kineto {

/// Fills each step's `idle_activities`: every instant outside `busy` goes to the range, operator
/// or call on the training threads that began last and is still running.
void attribute_idle_time(const RankEvents& events, const HostActivity& host, const Names& names,
                         const IntervalSet& busy, std::vector<Step>& steps);

}  // namespace shardwise::kineto
