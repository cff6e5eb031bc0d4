#include "base/interval_set.hpp"

#include <algorithm>

namespace shardwise {

IntervalSet::IntervalSet(std::vector<Interval> intervals) {
  std::sort(intervals.begin(), intervals.end());
  for (const Interval interval : intervals) append(interval);
}

void IntervalSet::append(Interval interval) {
  if (interval.length() == 0) return;
  if (!intervals_.empty() && interval.start <= intervals_.back().end) {
    intervals_.back().end = std::max(intervals_.back().end, interval.end);
  } else {
    intervals_.push_back(interval);
  }
}

Nanos IntervalSet::length() const {
  Nanos total = 0;
  for (const Interval interval : intervals_) total += interval.length();
  return total;
}

std::span<const Interval> IntervalSet::overlapping(Interval window) const {
  if (window.length() == 0) return {};
  const auto first = std::partition_point(intervals_.begin(), intervals_.end(),
                                          [&](Interval i) { return i.end <= window.start; });
  const auto last = std::partition_point(first, intervals_.end(),
                                         [&](Interval i) { return i.start < window.end; });
  return {intervals_.data() + (first - intervals_.begin()), static_cast<size_t>(last - first)};
}

Nanos IntervalSet::length_within(Interval window) const {
  Nanos total = 0;
  for (const Interval interval : overlapping(window)) total += interval.clipped_to(window).length();
  return total;
}

bool IntervalSet::contains(Nanos time) const { return !overlapping({time, time + 1}).empty(); }

IntervalSet IntervalSet::clipped_to(Interval window) const {
  IntervalSet result;
  for (const Interval interval : overlapping(window)) result.append(interval.clipped_to(window));
  return result;
}

IntervalSet IntervalSet::operator|(const IntervalSet& other) const {
  IntervalSet result;
  auto theirs = other.intervals_.begin();
  for (const Interval ours : intervals_) {
    for (; theirs != other.intervals_.end() && theirs->start < ours.start; ++theirs) {
      result.append(*theirs);
    }
    result.append(ours);
  }
  for (; theirs != other.intervals_.end(); ++theirs) result.append(*theirs);
  return result;
}

IntervalSet IntervalSet::operator-(const IntervalSet& other) const {
  IntervalSet result;
  for (Interval rest : intervals_) {
    for (const Interval hole : other.overlapping(rest)) {
      result.append({rest.start, hole.start});
      rest.start = hole.end;
    }
    result.append(rest);
  }
  return result;
}

}  // namespace shardwise
