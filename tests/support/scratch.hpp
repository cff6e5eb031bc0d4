#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace shardwise::testing {

/// A temporary folder that is removed with its content.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  const std::string& path() const { return path_; }
  /// Creates the folders that `name` needs, and returns the whole path.
  std::string write(const std::string& name, std::string_view content) const;

 private:
  std::string path_;
};

using NamedFiles = std::vector<std::pair<std::string, std::string>>;

/// `filter` is a libarchive name: "gzip", "zstd", "xz".
std::string compressed(std::string_view content, const char* filter);
/// `format` is "zip" or "gnutar".
std::string archived(const NamedFiles& files, const char* format);
std::string as_utf16(std::string_view ascii);
/// `text` with every `from` replaced. Throws where there is none, so that a test cannot go stale.
std::string replaced(std::string text, std::string_view from, std::string_view to);

std::string content_of(const std::string& path);

/// A path below the root of the repository.
std::string in_repository(std::string_view path);

}  // namespace shardwise::testing
