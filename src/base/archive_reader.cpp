#include "base/archive_reader.hpp"

#include <cstdio>
#include <new>

#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>

#include "base/error.hpp"
#include "base/text.hpp"

namespace shardwise {
namespace {

bool is_zip(std::string_view head) { return head.starts_with("PK\x03\x04"); }

bool is_compressed_file(std::string_view head) {
  return head.starts_with("\xfd\x37zXZ") ||
         (head.starts_with("BZh") && head.size() >= 10 && head.substr(4, 6) == "1AY&SY");
}

}  // namespace

bool ArchiveReader::recognises(std::string_view head) {
  constexpr size_t kTarMagicOffset = 257;
  const bool is_tar = head.size() == kHeadSize && head.substr(kTarMagicOffset, 5) == "ustar" &&
                      head.find('\0') != std::string_view::npos;
  return is_tar || is_zip(head) || is_compressed_file(head);
}

ArchiveReader::ArchiveReader(PeekableSource& source, FileSource* file)
    : source_(&source), file_(file), archive_(archive_read_new(), archive_read_free) {
  archive* const handle = archive_.get();
  if (handle == nullptr) throw std::bad_alloc();
  if (is_compressed_file(source.peek(kHeadSize))) {
    archive_read_support_filter_xz(handle);
    archive_read_support_filter_bzip2(handle);
    archive_read_support_format_raw(handle);
  } else {
    archive_read_support_format_tar(handle);
    archive_read_support_format_zip(handle);
    if (file != nullptr && file->seek(0, SEEK_SET) == 0) {
      source_ = file;
      archive_read_set_seek_callback(
          handle, [](archive*, void* self, la_int64_t offset, int whence) -> la_int64_t {
            const std::int64_t position =
                static_cast<ArchiveReader*>(self)->file_->seek(offset, whence);
            return position < 0 ? ARCHIVE_FATAL : position;
          });
    }
  }
  archive_read_set_read_callback(handle, [](archive*, void* self, const void** data) -> la_ssize_t {
    auto& reader = *static_cast<ArchiveReader*>(self);
    *data = reader.block_.data();
    try {  // An exception must not pass through the C library.
      return static_cast<la_ssize_t>(reader.source_->read(reader.block_));
    } catch (const std::exception& error) {
      reader.source_failure_ = error.what();
      return ARCHIVE_FATAL;
    }
  });
  archive_read_set_callback_data(handle, this);
  if (archive_read_open1(handle) != ARCHIVE_OK) throw InputError(last_error());
}

std::string ArchiveReader::last_error() const {
  if (!source_failure_.empty()) return source_failure_;
  const char* const message = archive_error_string(archive_.get());
  return fmt::format("the archive cannot be read ({})",
                     message != nullptr ? trim(message) : "damaged");
}

std::optional<std::string> ArchiveReader::next_member() {
  while (true) {
    archive_entry* entry = nullptr;
    const int status = archive_read_next_header(archive_.get(), &entry);
    if (status == ARCHIVE_EOF) return {};
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN) throw InputError(last_error());
    if (archive_format(archive_.get()) == ARCHIVE_FORMAT_RAW) return "";
    if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry) != nullptr) {
      continue;
    }
    const char* name = archive_entry_pathname_utf8(entry);
    if (name == nullptr) name = archive_entry_pathname(entry);
    return name != nullptr ? name : "(unnamed)";
  }
}

size_t ArchiveReader::read(std::span<char> buffer) {
  const la_ssize_t size = archive_read_data(archive_.get(), buffer.data(), buffer.size());
  if (size < 0) throw InputError(last_error());
  return static_cast<size_t>(size);
}

}  // namespace shardwise
