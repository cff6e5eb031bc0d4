#include "job/timeline.hpp"

#include <iterator>

namespace shardwise {
namespace {

template <typename Item>
void move_to_end(std::vector<Item>& from, std::vector<Item>& to) {
  to.insert(to.end(), std::make_move_iterator(from.begin()), std::make_move_iterator(from.end()));
}

void keep_longer(NamedTime& ours, NamedTime& theirs) {
  if (theirs.time > ours.time) ours = std::move(theirs);
}

}  // namespace

void Timeline::append(Timeline later) {
  move_to_end(later.paths, paths);
  span.end = std::max(span.end, later.span.end);
  event_count += later.event_count;
  for (const Wrapper wrapper : all_of_enum<Wrapper>()) wrappers[wrapper] |= later.wrappers[wrapper];
  has_python_stacks |= later.has_python_stacks;
  has_host_operators |= later.has_host_operators;
  has_loader_ranges |= later.has_loader_ranges;
  loads_without_workers |= later.loads_without_workers;
  compute_total += later.compute_total;
  communication_total += later.communication_total;
  exposed_communication_total += later.exposed_communication_total;
  long_kernels += later.long_kernels;
  long_kernels_inside_launch += later.long_kernels_inside_launch;
  overrunning_kernels += later.overrunning_kernels;
  for (const Work work : all_of_enum<Work>()) keep_longer(heaviest[work], later.heaviest[work]);
  keep_longer(main_sync, later.main_sync);

  compute = compute | later.compute;
  copies = copies | later.copies;
  loading = loading | later.loading;

  // Steps of unlike captures must not be averaged: the more telling capture keeps its steps.
  if (later.worth() != worth()) {
    Timeline& lesser = later.worth() < worth() ? later : *this;
    lesser.steps.clear();
    for (Collective& collective : lesser.collectives) collective.step = -1;
    if (&lesser == this) {
      is_partial = later.is_partial;
      device = later.device;
      device_index = later.device_index;
      has_step_markers = later.has_step_markers;
      may_lack_micro_batches = later.may_lack_micro_batches;
    }
  } else {
    may_lack_micro_batches |= later.may_lack_micro_batches;
  }
  for (Collective& collective : later.collectives) {
    if (collective.step >= 0) collective.step += static_cast<int>(steps.size());
  }
  move_to_end(later.collectives, collectives);
  move_to_end(later.steps, steps);
}

}  // namespace shardwise
