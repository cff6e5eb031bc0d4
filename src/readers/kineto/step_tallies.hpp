#pragma once

#include "readers/kineto/host_activity.hpp"
#include "readers/kineto/launches.hpp"

// Each of these adds to the timeline's steps while their spans are still the host's, so that work
// goes to the step that asked for it, however late the device ran it.
namespace shardwise::kineto {

void tally_kernels(const RankEvents& events, const Launches& launches, const HostActivity& host,
                   const Names& names, Timeline& timeline);
void tally_host_work(const RankEvents& events, const Launches& launches, const HostActivity& host,
                     const Names& names, Timeline& timeline);
/// `busy` is all time that is no host gap.
void tally_syncs(const RankEvents& events, const HostActivity& host, const Names& names,
                 const IntervalSet& busy, Timeline& timeline);
/// Sets each collective's step, phase and micro-batch.
void place_collectives(Timeline& timeline);

}  // namespace shardwise::kineto
