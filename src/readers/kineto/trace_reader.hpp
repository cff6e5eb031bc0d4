#pragma once

#include <string_view>
#include <vector>

#include "base/byte_source.hpp"
#include "job/job.hpp"
#include "readers/kineto/header.hpp"

namespace shardwise::kineto {

struct TraceOptions {
  int threads = 1;
  /// Small enough that a chunk is still in the core's cache when it is parsed.
  size_t chunk_size = size_t{256} << 10;
};

struct Trace {
  Input input;
  std::vector<Header> headers;      ///< one for each JSON document
  std::vector<Timeline> timelines;  ///< one for each rank in each document
};

/// Whether content that starts with `head` is a trace in the Chrome format that Kineto writes.
bool looks_like_trace(std::string_view head);

/// Streams a trace. Throws InputError where nothing of it can be used.
Trace read_trace(const std::string& path, ByteSource& source, const TraceOptions& options);

}  // namespace shardwise::kineto
