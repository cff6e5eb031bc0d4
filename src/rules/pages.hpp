#pragma once

#include <optional>
#include <string_view>

namespace shardwise {

/// The Markdown page of a rule, or of the topic "capture", as in docs/.
std::optional<std::string_view> find_page(std::string_view name);

/// A page's first paragraph, which is one line.
std::string_view page_summary(std::string_view page);

}  // namespace shardwise
