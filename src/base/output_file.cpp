#include "base/output_file.hpp"

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <random>

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.hpp"

namespace shardwise {

void write_whole_file(const std::string& path, std::string_view content) {
  namespace fs = std::filesystem;
  std::error_code error;
  // A pipe or a device is written to, and a link is followed: a rename would replace them.
  const fs::file_status before = fs::status(path, error);
  const bool is_stream = fs::is_other(before);
  fs::path target = fs::weakly_canonical(path, error);
  if (error || is_stream) target = path;
  error.clear();
  const fs::path draft =
      is_stream ? target
                : target.parent_path() / fmt::format(".shardwise-{:x}", std::random_device()());
  const auto check = [&](bool succeeded) {
    if (!succeeded && !error) error.assign(errno, std::generic_category());
  };
  if (target.has_parent_path()) fs::create_directories(target.parent_path(), error);
  std::FILE* const file = error ? nullptr : std::fopen(draft.c_str(), is_stream ? "wbe" : "wbxe");
  check(file != nullptr);
  if (file != nullptr) {
    if (fs::is_regular_file(before))
      fchmod(fileno(file), static_cast<mode_t>(before.permissions()));
    check(std::fwrite(content.data(), 1, content.size(), file) == content.size());
    check(std::fflush(file) == 0 && (is_stream || fsync(fileno(file)) == 0));
    check(std::fclose(file) == 0);
    if (!error && !is_stream) fs::rename(draft, target, error);
    if (error && !is_stream) unlink(draft.c_str());
  }
  if (error) throw UsageError(fmt::format("{} could not be written: {}", path, error.message()));
}

}  // namespace shardwise
