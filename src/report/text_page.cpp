#include "report/text_page.hpp"

#include <cmath>

#include <fmt/format.h>

#include "base/text.hpp"
#include "base/units.hpp"

namespace shardwise {

std::string TextPage::painted(std::string_view text, std::string_view colour) const {
  if (!style_.colour || colour.empty()) return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", colour, text);
}

void TextPage::paragraph(std::string_view text, size_t start, size_t indent,
                         std::string_view colour) {
  const std::string safe = shown(text, style_.redactor);
  std::string line;
  for (const std::string_view word : split(safe, ' ')) {
    if (!line.empty() && start + line.size() + 1 + word.size() > style_.width) {
      out_ += painted(line, colour) + '\n' + std::string(indent, ' ');
      line.clear();
      start = indent;
    }
    line += line.empty() ? "" : " ";
    line += word;
  }
  out_ += painted(line, colour) + '\n';
}

void TextPage::item(std::string_view text, size_t margin, std::string_view colour) {
  out_.append(margin, ' ');
  paragraph(text, margin, margin + 2, colour);
}

void TextPage::bar(std::string_view label, std::string_view amount, double share) {
  constexpr int kBarWidth = 36;
  const auto filled = static_cast<int>(std::lround(share * kBarWidth));
  std::string blocks = filled == 0 ? "▏" : "";
  for (int i = 0; i < filled; ++i) blocks += "█";
  out_ += fmt::format("  {:<19} {:>8} {:>4}  {}\n", label, amount, format_percent(share), blocks);
}

void TextPage::table(Table table) {
  std::vector<size_t> widths(table.rows.front().size());
  for (std::vector<std::string>& row : table.rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = shown(row[i], style_.redactor);
      widths[i] = std::max(widths[i], row[i].size());
    }
  }
  out_ += '\n' + painted(table.title, kBold) + '\n';
  for (const std::vector<std::string>& row : table.rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) line += fmt::format("  {:<{}}", row[i], widths[i]);
    line.erase(line.find_last_not_of(' ') + 1);
    out_ += painted(line, &row == table.rows.data() ? kDim : "") + '\n';
  }
}

}  // namespace shardwise
