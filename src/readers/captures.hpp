#pragma once

#include <vector>

#include "job/job.hpp"

namespace shardwise {

/// Fills `job.timelines` with one timeline for each rank. Several captures of a rank are joined in
/// order of time, and a second copy of one capture is left out and marked so in `job.inputs`.
void join_captures(std::vector<Timeline> captures, Job& job);

}  // namespace shardwise
