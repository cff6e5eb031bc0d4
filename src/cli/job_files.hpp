#pragma once

#include <string>
#include <vector>

#include "cli/console.hpp"
#include "job/job.hpp"

namespace shardwise {

/// Reads `paths` into `job`, with a progress bar, and warns of each file that could not be used.
/// Throws UsageError where paths are given and none is usable.
void read_job_files(const std::vector<std::string>& paths, int threads, const Console& console,
                    Job& job);

}  // namespace shardwise
