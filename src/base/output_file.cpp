#include "base/output_file.hpp"

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <random>

#include <fmt/format.h>
#include <unistd.h>

#include "base/error.hpp"

namespace shardwise {

void write_whole_file(const std::string& path, std::string_view content) {
  const std::filesystem::path target(path);
  const std::filesystem::path draft =
      target.parent_path() /
      fmt::format(".{}.{:x}", target.filename().string(), std::random_device()());
  std::error_code error;
  const auto check = [&](bool succeeded) {
    if (!succeeded && !error) error.assign(errno, std::generic_category());
  };
  if (target.has_parent_path()) std::filesystem::create_directories(target.parent_path(), error);
  std::FILE* const file = error ? nullptr : std::fopen(draft.c_str(), "wbxe");
  check(file != nullptr);
  if (file != nullptr) {
    check(std::fwrite(content.data(), 1, content.size(), file) == content.size());
    check(std::fflush(file) == 0 && fsync(fileno(file)) == 0);
    check(std::fclose(file) == 0);
    if (!error) std::filesystem::rename(draft, target, error);
    if (error) unlink(draft.c_str());
  }
  if (error) throw UsageError(fmt::format("{} could not be written: {}", path, error.message()));
}

}  // namespace shardwise
