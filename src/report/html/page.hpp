#pragma once

#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

#include "base/redactor.hpp"
#include "report/tables.hpp"

namespace shardwise::html {

using Json = nlohmann::json;

/// A figure that the script of the same name in assets/ draws. That script describes `data`.
struct Chart {
  std::string_view kind;
  std::string title;
  std::string caption;
  Json data;
};

/// Builds one self-contained file. Every argument is text, and is escaped, except that of `markup`.
class Page {
 public:
  explicit Page(Redactor* redactor) : redactor_(redactor) {}

  std::string escaped(std::string_view text) const;
  void markup(std::string_view html) { body_ += html; }

  /// `tone` and `style` are classes of style.css.
  void header(std::string_view tone, std::string_view badge, std::string_view headline,
              std::string_view job);
  /// Starts a section, with a link to it. One that stays empty is left out.
  void section(std::string_view id, std::string_view title);
  void paragraph(std::string_view text, std::string_view style = "");
  void list(const std::vector<std::string>& items);
  void table(const Table& table, bool is_open);
  void chart(Chart chart);

  std::string finish();

 private:
  void close_section();
  void make_shown(Json& value) const;

  Redactor* redactor_;
  std::string title_;
  std::string links_;
  std::string done_;
  std::string body_;  ///< of the open section
  std::string section_id_;
  std::string section_title_;
};

}  // namespace shardwise::html
