#include "report/markdown_page.hpp"

#include <fmt/format.h>

#include "base/text.hpp"

namespace shardwise {

std::string MarkdownPage::escaped(std::string_view text) const {
  const std::string safe = shown(text, redactor_);
  std::string result;
  for (size_t i = 0; i < safe.size(); ++i) {
    const char c = safe[i];
    const bool makes_link =
        safe.compare(i, 3, "://") == 0 || (i >= 3 && safe.compare(i - 3, 4, "www.") == 0);
    if (c == '<' || c == '>' || c == '&') {
      result += c == '&' ? "&amp;" : (c == '<' ? "&lt;" : "&gt;");
    } else if (makes_link || contains("\\`*_[]|~#$@!", {&c, 1})) {
      result += {'\\', c};
    } else {
      result += c;
    }
  }
  return result;
}

std::string MarkdownPage::section(const Table& table) const {
  return fmt::format("\n## {}\n\n{}", escaped(table.title), rows(table));
}

std::string MarkdownPage::rows(const Table& table) const {
  std::string out;
  for (const std::vector<std::string>& row : table.rows) {
    for (const std::string& cell : row) out += "| " + escaped(cell) + " ";
    out += "|\n";
    if (&row != table.rows.data()) continue;
    for (size_t i = 0; i < row.size(); ++i) out += "|---";
    out += "|\n";
  }
  return out;
}

}  // namespace shardwise
