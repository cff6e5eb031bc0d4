#include "host/system_files.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <memory>

#include "base/text.hpp"

namespace shardwise::host {

std::string read_bytes(const Path& path, size_t most_bytes) {
  const auto close = [](std::FILE* open) { std::fclose(open); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rbe"), close);
  std::string content;
  std::array<char, 4096> block{};
  while (file && content.size() < most_bytes) {
    const size_t size = std::fread(block.data(), 1, block.size(), file.get());
    if (size == 0) break;
    content.append(block.data(), size);
  }
  return content;
}

std::string read_value(const Path& path) {
  constexpr size_t kLargestValue = size_t{64} << 10;
  return std::string(trim(read_bytes(path, kLargestValue)));
}

std::optional<double> read_positive(const Path& path) {
  const std::string text = read_value(path);
  double value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value > 0 && value < 1e18 ? std::optional(value) : std::nullopt;
}

std::optional<int> read_count(const Path& path) {
  const std::optional<double> value = read_positive(path);
  return value && *value < 1e9 ? std::optional(static_cast<int>(*value)) : std::nullopt;
}

std::vector<std::string> names_in(const Path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    names.push_back(entry->path().filename().string());
  }
  std::sort(names.begin(), names.end());
  return names;
}

bool is_present(const Path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

}  // namespace shardwise::host
