#pragma once

#include <functional>
#include <string>

#include "base/byte_source.hpp"

namespace shardwise {

/// Above what users bring, and low enough that a bomb is refused within seconds.
struct UnpackingLimits {
  int layers = 8;
  int members = 100'000;
  /// A file may unpack to `free_bytes`, and `expansion` more for each of its own bytes. Traces
  /// shrink 10 to 60 times, and gzip cannot pass about 1000.
  std::uint64_t free_bytes = std::uint64_t{256} << 20;
  std::uint64_t expansion = 200;
};

struct ContentVisitor {
  /// Gets each plain content. The path of an archive's member is "archive!member".
  std::function<void(const std::string& path, PeekableSource& content)> on_content;
  /// Gets what could not be opened or read. Other members of an archive are still visited.
  std::function<void(const std::string& path, const std::string& cause)> on_failure;
  /// Asked before each member of an archive. It may throw InputError, to say why not.
  std::function<bool()> wants_more = [] { return true; };
};

/// Opens a file and peels off compression and archives, as its content shows them. Nothing
/// is written to disk.
void visit_contents(const std::string& path, ByteCounter& counter, const ContentVisitor& visitor,
                    const UnpackingLimits& limits = {});

}  // namespace shardwise
