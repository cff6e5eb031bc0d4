#include "predict/catalogue_file.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.hpp"

namespace shardwise::predict {
namespace {

/// The share of adjacent letter pairs that two names have in common. Unlike an edit distance it
/// still finds a name inside a long folder name.
double likeness(std::string a, std::string b) {
  for (std::string* name : {&a, &b}) {
    std::erase_if(*name, [](char c) { return c == '-' || c == '_' || c == ' '; });
    *name = '^' + *name + '$';
  }
  double shared = 0;
  for (size_t i = 0; i + 1 < b.size(); ++i) shared += contains(a, b.substr(i, 2)) ? 1 : 0;
  return shared / static_cast<double>(a.size() + b.size());
}

}  // namespace

std::vector<CatalogueRow> catalogue_rows(std::string_view stem) {
  static constexpr std::pair<std::string_view, std::string_view> kFiles[] = {
#include "catalogues.inc"
  };
  std::vector<CatalogueRow> rows;
  for (const auto& [name, text] : kFiles) {
    if (name != stem) continue;
    for (const std::string_view line : split(text, '\n')) {
      if (line.empty() || line.starts_with('#')) continue;
      std::erase(rows.emplace_back(split(line, ' ')), "");
    }
  }
  return rows;
}

double cell_number(std::string_view cell) {
  double value = 0;
  std::from_chars(cell.data(), cell.data() + cell.size(), value);
  return value;
}

std::string nearest_names(std::string_view word, std::vector<std::string_view> names) {
  constexpr size_t kLongestWord = 200;
  const std::string wanted = lower_case(word.substr(0, kLongestWord));
  std::stable_sort(names.begin(), names.end(), [&](std::string_view a, std::string_view b) {
    return likeness(wanted, std::string(a)) > likeness(wanted, std::string(b));
  });
  names.resize(std::min<size_t>(names.size(), 3));
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace shardwise::predict
