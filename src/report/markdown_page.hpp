#pragma once

#include <string>
#include <string_view>

#include "base/redactor.hpp"
#include "report/tables.hpp"

namespace shardwise {

/// Escapes text for Markdown.
class MarkdownPage {
 public:
  explicit MarkdownPage(Redactor* redactor) : redactor_(redactor) {}

  /// Text that no Markdown renderer takes for markup, HTML, a link or a mention.
  std::string escaped(std::string_view text) const;
  /// The rows, escaped, without the title.
  std::string rows(const Table& table) const;
  /// With the title as a heading.
  std::string section(const Table& table) const;

 private:
  Redactor* redactor_;
};

}  // namespace shardwise
