#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace shardwise::host {

using Path = std::filesystem::path;

// Files of /sys and /proc come and go, and may refuse a read. None of these throws for that.

/// The start of a file; empty where it cannot be read.
std::string read_bytes(const Path& path, size_t most_bytes);
/// A small file, without white space at its ends.
std::string read_value(const Path& path);
/// The number that a file starts with, where that is above zero.
std::optional<double> read_positive(const Path& path);
std::optional<int> read_count(const Path& path);
/// Sorted.
std::vector<std::string> names_in(const Path& folder);
bool is_present(const Path& path);

}  // namespace shardwise::host
