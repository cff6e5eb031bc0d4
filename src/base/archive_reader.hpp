#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/byte_source.hpp"

struct archive;

namespace shardwise {

/// Streams the members of a zip or tar archive, or the content of an xz or bzip2 file. Nothing is
/// unpacked to disk. As a ByteSource it yields the current member.
class ArchiveReader final : public ByteSource {
 public:
  /// How many first bytes `recognises` needs.
  static constexpr size_t kHeadSize = 512;
  static bool recognises(std::string_view head);

  /// `file` is where `source` comes from, if directly. It lets a zip be read by its index, and
  /// members that are not wanted be jumped over.
  ArchiveReader(PeekableSource& source, FileSource* file);
  ArchiveReader(const ArchiveReader&) = delete;
  ArchiveReader& operator=(const ArchiveReader&) = delete;

  /// Moves to the next regular file and returns its name, which is empty for the content of a
  /// compressed file.
  std::optional<std::string> next_member();
  size_t read(std::span<char> buffer) override;

 private:
  std::string last_error() const;

  ByteSource* source_;
  FileSource* file_;
  std::vector<char> block_ = std::vector<char>(size_t{64} << 10);
  std::string source_failure_;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
};

}  // namespace shardwise
