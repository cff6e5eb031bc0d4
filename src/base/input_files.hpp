#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/byte_source.hpp"

namespace shardwise {

struct InputFile {
  std::string path;
  std::uint64_t size = 0;  ///< on disk; zero for a pipe
  bool named = false;      ///< the user gave this path, and not just a folder above it
  std::string problem;     ///< why there is nothing to read at this path, if so
  bool is_crowd = false;   ///< it stands for files that were passed over as a dataset
};

/// The files at and below `paths`, each once, in a stable order. Below a folder, hidden entries,
/// installed packages and all but the first few of a crowd of data files are passed over.
std::vector<InputFile> list_input_files(const std::vector<std::string>& paths);

struct ContentVisitor {
  /// Gets each plain content. The path of an archive's member is "archive!member".
  std::function<void(const std::string& path, PeekableSource& content)> on_content;
  /// Gets what could not be opened or read. Other members of an archive are still visited.
  std::function<void(const std::string& path, const std::string& cause)> on_failure;
  /// Asked before each member of an archive.
  std::function<bool()> wants_more = [] { return true; };
};

/// Opens a file and peels off compression and archives, as its content shows them.
void visit_contents(const std::string& path, ByteCounter& counter, const ContentVisitor& visitor);

}  // namespace shardwise
