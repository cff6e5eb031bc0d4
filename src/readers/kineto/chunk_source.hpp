#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/byte_source.hpp"

namespace shardwise::kineto {

/// A run of whole events that can be parsed without any other.
struct Chunk {
  /// Spare bytes after the text, which the JSON parser may read.
  static constexpr size_t kPadding = 64;

  /// "[", the events, and "]". The last chunk instead ends as its file does.
  std::string_view text;
  bool is_last = false;
  std::vector<char> storage;
};

/// Cuts a trace into chunks, holding only one at a time.
class ChunkSource {
 public:
  /// Reads up to the first event. Throws InputError where no array of events begins.
  ChunkSource(ByteSource& source, size_t chunk_size);

  /// The text before the "traceEvents" key; empty for a bare array.
  const std::string& header() const { return header_; }
  /// False after the last chunk.
  bool next(Chunk& chunk);
  /// Why the stream ended early, or nothing.
  const std::string& failure() const { return failure_; }

 private:
  size_t fill(std::span<char> buffer);

  ByteSource& source_;
  size_t chunk_size_;
  std::string header_;
  std::string carried_;  ///< read, but not yet part of a chunk
  bool source_ended_ = false;
  bool finished_ = false;
  std::string failure_;
};

}  // namespace shardwise::kineto
