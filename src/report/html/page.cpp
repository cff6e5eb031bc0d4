#include "report/html/page.hpp"

#include <map>

#include <fmt/format.h>

#include "base/text.hpp"

namespace shardwise::html {
namespace {

std::string_view asset(std::string_view stem) {
  static const std::map<std::string_view, std::string_view> assets{
#include "html_assets.inc"
  };
  return assets.at(stem);
}

/// In one pass, so that a "{{name}}" in a user's text stays text.
std::string filled(std::string_view form, const std::map<std::string_view, std::string>& fields) {
  std::string out;
  for (size_t open = form.find("{{"); open != std::string_view::npos; open = form.find("{{")) {
    const size_t close = form.find("}}", open);
    out.append(form.substr(0, open)).append(fields.at(form.substr(open + 2, close - open - 2)));
    form.remove_prefix(close + 2);
  }
  return out.append(form);
}

}  // namespace

std::string Page::escaped(std::string_view text) const {
  std::string out;
  for (const char c : shown(text, redactor_))
    out += contains("<>&\"'", {&c, 1}) ? fmt::format("&#{};", int{c}) : std::string(1, c);
  return out;
}

void Page::header(std::string_view tone, std::string_view badge, std::string_view headline,
                  std::string_view job) {
  title_ = escaped(job);
  body_ += fmt::format(
      "<header class=\"{}\"><span class=\"badge\">{}</span>\n<h1>{}</h1>\n"
      "<p class=\"lead muted\">{}</p></header>\n",
      tone, escaped(badge), escaped(headline), title_);
}

void Page::close_section() {
  if (section_id_.empty()) {
    done_ += body_;
  } else if (!body_.empty()) {
    links_ += fmt::format("<a href=\"#{}\">{}</a>", section_id_, section_title_);
    done_ += fmt::format("<section id=\"{}\"><h2>{}</h2>\n{}</section>\n", section_id_,
                         section_title_, body_);
  }
  body_.clear();
}

void Page::section(std::string_view id, std::string_view title) {
  close_section();
  section_id_ = id;
  section_title_ = escaped(title);
}

void Page::paragraph(std::string_view text, std::string_view style) {
  if (!text.empty()) body_ += fmt::format("<p class=\"{}\">{}</p>\n", style, escaped(text));
}

void Page::list(const std::vector<std::string>& items) {
  if (items.empty()) return;
  body_ += "<ul>\n";
  for (const std::string& item : items) body_ += fmt::format("<li>{}</li>\n", escaped(item));
  body_ += "</ul>\n";
}

void Page::table(const Table& table, bool is_open) {
  constexpr size_t kMostRows = 600;
  if (table.rows.size() < 2) return;
  body_ += fmt::format(
      "<details class=\"table\"{0}><summary>{1}</summary>\n"
      "<div class=\"scroll\" tabindex=\"0\" role=\"group\" aria-label=\"{1}\"><table>\n",
      is_open ? " open" : "", escaped(table.title));
  for (size_t i = 0; i < std::min(table.rows.size(), kMostRows + 1); ++i) {
    body_ += "<tr>";
    for (const std::string& cell : table.rows[i])
      body_ += fmt::format("<{0}>{1}</{0}>", i == 0 ? "th" : "td", escaped(cell));
    body_ += "</tr>\n";
  }
  body_ += "</table></div>\n";
  if (const size_t rows = table.rows.size() - 1; rows > kMostRows)
    paragraph(fmt::format("The first {} of {}. The JSON report has all.", kMostRows, rows),
              "caption");
  body_ += "</details>\n";
}

void Page::make_shown(Json& value) const {
  if (value.is_string()) value = shown(value.get<std::string>(), redactor_);
  if (!value.is_structured()) return;
  for (const auto& entry : value.items()) {
    if (!entry.value().is_number() && entry.key() != "unit" && entry.key() != "axis")
      make_shown(entry.value());
  }
}

void Page::chart(Chart chart) {
  if (chart.data.is_null()) return;
  make_shown(chart.data);
  body_ += fmt::format(
      "<figure data-chart=\"{}\" hidden><figcaption>{}</figcaption>\n"
      "<script type=\"application/json\">",
      chart.kind, escaped(chart.title));
  // Inside a script only a '<' can end the element, and in JSON it only occurs in strings.
  for (const char c : chart.data.dump()) body_ += c == '<' ? "\\u003c" : std::string_view(&c, 1);
  body_ += "</script>\n";
  paragraph(chart.caption, "caption");
  body_ += "</figure>\n";
}

std::string Page::finish() {
  close_section();
  std::string script;
  for (const char* stem : {"common", "stack", "plot", "matrix", "lanes", "timeline", "main"})
    script += asset(stem);
  return filled(asset("page"), {{"title", "shardwise: " + title_},
                                {"style", std::string(asset("style"))},
                                {"links", links_},
                                {"body", done_},
                                {"version", SHARDWISE_VERSION},
                                {"script", script}});
}

}  // namespace shardwise::html
