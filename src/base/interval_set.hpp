#pragma once

#include <span>
#include <vector>

#include "base/time.hpp"

namespace shardwise {

/// A set of instants, held as sorted intervals that neither overlap nor touch.
class IntervalSet {
 public:
  IntervalSet() = default;
  /// The union of `intervals`, which may overlap and come in any order.
  explicit IntervalSet(std::vector<Interval> intervals);

  /// Adds an interval that starts no earlier than any added before.
  void append(Interval interval);

  Nanos length() const;
  Nanos length_within(Interval window) const;
  bool contains(Nanos time) const;
  /// The intervals that overlap `window`, not clipped to it.
  std::span<const Interval> overlapping(Interval window) const;
  IntervalSet clipped_to(Interval window) const;

  IntervalSet operator|(const IntervalSet& other) const;
  IntervalSet operator-(const IntervalSet& other) const;
  bool operator==(const IntervalSet&) const = default;

  bool empty() const { return intervals_.empty(); }
  const std::vector<Interval>& intervals() const { return intervals_; }
  void shrink_to_fit() { intervals_.shrink_to_fit(); }

 private:
  std::vector<Interval> intervals_;
};

}  // namespace shardwise
