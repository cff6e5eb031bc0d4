#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace shardwise::kineto {

struct RepairedJson {
  std::string json;
  size_t consumed = 0;
};

/// Rewrites the object that `text` starts with as valid JSON, mending what the profiler is known
/// to write: unescaped quotes and backslashes, control bytes, invalid UTF-8, missing values, bare
/// words and stray commas. Nothing where the object is cut short or broken in another way.
std::optional<RepairedJson> repair_object(std::string_view text);

}  // namespace shardwise::kineto
