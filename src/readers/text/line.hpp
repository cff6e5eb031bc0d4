#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "job/fact.hpp"

namespace shardwise {

/// One line of a text, without colours. Its views last only while it is being read.
struct Line {
  std::string_view raw;
  std::string_view body;   ///< `raw` without what launchers put in front
  std::string_view label;  ///< the task or host that the prefix names
  std::int64_t number = 0;
  const std::string* path = nullptr;
  std::uint32_t keywords = 0;  ///< the masks of those in `body`

  /// The line as evidence of what a run or a tool printed, quoted from `from` on.
  Source source(std::string_view from = {}) const;
};

/// Fills `body` and `label` from `raw`.
void strip_prefixes(Line& line);

/// Quotes only the setting `key` and its value from `line`, because the rest of a command or of a
/// one-line config may hold secrets that no pattern knows.
std::string quote_setting(std::string_view line, std::string_view key);

}  // namespace shardwise
