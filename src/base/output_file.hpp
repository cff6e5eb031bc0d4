#pragma once

#include <string>
#include <string_view>

namespace shardwise {

/// Creates the folders above `path`, and leaves there either all of `content` or what was there
/// before. Throws UsageError, with the path and the cause.
void write_whole_file(const std::string& path, std::string_view content);

}  // namespace shardwise
