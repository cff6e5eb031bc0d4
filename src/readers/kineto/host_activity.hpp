#pragma once

#include <vector>

#include "base/interval_set.hpp"
#include "readers/kineto/events.hpp"

namespace shardwise::kineto {

/// The shape of the training loop, on the host's side.
struct HostActivity {
  std::uint32_t main_track = 0;
  /// The training thread and the autograd threads that work for it.
  std::vector<std::uint32_t> training_tracks;
  IntervalSet loading;
  IntervalSet backward_passes;
  IntervalSet optimizing;
  IntervalSet compiling;
  /// Optimizer steps, from the profiler's step markers or else from the optimizer's own ranges.
  /// Without either, one window over the whole trace. Only their times and passes are filled in.
  std::vector<Step> steps;
  bool has_step_markers = false;
  bool may_lack_micro_batches = false;

  bool is_training_track(std::uint32_t track) const;
};

/// `events` must be in order. Throws InputError where they are those of several processes.
HostActivity find_host_activity(const RankEvents& events, const Names& names, Interval whole);

/// The union of the ranges with `role`.
IntervalSet ranges_with(const RankEvents& events, Role role);

}  // namespace shardwise::kineto
