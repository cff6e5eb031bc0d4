#pragma once

#include <string>
#include <string_view>

#include "report/tables.hpp"

namespace shardwise {

/// Text that no Markdown renderer takes for markup, HTML, a link or a mention.
std::string escaped(std::string_view text);

/// The rows, escaped, without the title.
std::string markdown_table(const Table& table);

}  // namespace shardwise
