#pragma once

#include <ostream>

namespace shardwise {

/// Where a command writes, and what it may assume of the reader.
struct Console {
  std::ostream& out;  ///< results
  std::ostream& err;  ///< progress, warnings and errors
  bool colour = false;
  bool shows_progress = false;
  size_t width = 100;
};

enum ExitStatus : int { kRan = 0, kThresholdMet = 1, kWrongCall = 2 };

}  // namespace shardwise
