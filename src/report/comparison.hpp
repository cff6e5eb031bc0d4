#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "job/step_history.hpp"

namespace shardwise {

/// A setting, a variable or a version. A side is empty where its files do not state it.
struct Difference {
  std::string name;
  std::string before;
  std::string after;
};

/// Seconds in a step.
struct TimeChange {
  std::string name;
  double before = 0;
  double after = 0;

  double growth() const { return after - before; }
};

/// What a report on one run gains from another. Each list of times has the largest growth first.
struct Comparison {
  /// A step, or the timer that both logs have in its place.
  std::optional<TimeChange> step;
  std::vector<Difference> differences;
  std::vector<TimeChange> parts;
  std::vector<TimeChange> collectives;  ///< exposed time
  std::vector<TimeChange> kernels;
  StepHistory earlier_history;
  std::vector<std::string> resolved;  ///< rules that found fault with the earlier run alone
};

}  // namespace shardwise
