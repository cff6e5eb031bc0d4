#include "rules/pages.hpp"

#include <utility>

#include "base/text.hpp"

namespace shardwise {

std::optional<std::string_view> find_page(std::string_view name) {
  static constexpr std::pair<std::string_view, std::string_view> kPages[] = {
#include "pages.inc"
  };
  for (const auto& [stem, text] : kPages) {
    if (stem == name) return text;
  }
  return {};
}

std::string_view page_summary(std::string_view page) {
  const std::string_view body = trim(page.substr(page.find('\n')));
  return body.substr(0, body.find('\n'));
}

}  // namespace shardwise
