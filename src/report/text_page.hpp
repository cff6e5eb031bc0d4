#pragma once

#include <string>
#include <string_view>

#include "report/formats.hpp"
#include "report/tables.hpp"

namespace shardwise {

/// Wrapping, colour, bars and tables, for a writer of terminal output to derive from.
class TextPage {
 protected:
  static constexpr std::string_view kBold = "1";
  static constexpr std::string_view kDim = "2";
  static constexpr std::string_view kRed = "1;31";
  static constexpr std::string_view kGreen = "1;32";
  static constexpr std::string_view kYellow = "1;33";

  explicit TextPage(const TextStyle& style) : style_(style) {}

  std::string painted(std::string_view text, std::string_view colour) const;
  /// Wraps `text`, of which the first line goes on after `start` columns that are already written.
  /// All text that may come from a user's file passes through here or through `table`.
  void paragraph(std::string_view text, size_t start, size_t indent, std::string_view colour = {});
  void item(std::string_view text, size_t margin, std::string_view colour = {});
  void bar(std::string_view label, std::string_view amount, double share);
  void table(Table table);

  const TextStyle& style_;
  std::string out_;
};

}  // namespace shardwise
