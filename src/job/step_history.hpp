#pragma once

#include <string>
#include <vector>

namespace shardwise {

/// The readings of one timer over a run, in order, warm-up included.
struct StepHistory {
  std::string timed = "step";  ///< what a reading covers
  std::vector<double> seconds;
  size_t stride = 1;  ///< of a long run, only one reading in so many is kept
};

}  // namespace shardwise
