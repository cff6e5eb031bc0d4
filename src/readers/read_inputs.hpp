#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/byte_source.hpp"
#include "job/job.hpp"

namespace shardwise {

/// Bytes on disk, for another thread to watch. `total` stays zero for a pipe.
struct ReadProgress {
  ByteCounter done = 0;
  ByteCounter total = 0;
};

/// Reads everything at `paths` into `job`. A file that cannot be read is listed in `job.inputs`
/// with the cause, and stops no other. The result does not depend on `threads`.
void read_inputs(const std::vector<std::string>& paths, int threads, ReadProgress& progress,
                 Job& job);

}  // namespace shardwise
