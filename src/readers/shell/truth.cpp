#include "readers/shell/truth.hpp"

#include <fnmatch.h>

#include "base/text.hpp"

namespace shardwise {
namespace {

bool is_settled(const Field& field) { return is_known(field.text) && !field.is_uncertain; }

Truth compare_fields(const Field& left, std::string_view relation, const Field& right) {
  if (relation == "=" || relation == "==") return matches_pattern(left, right);
  if (relation == "!=") return negated(matches_pattern(left, right));
  const std::optional<std::int64_t> a = leading_integer(left.text);
  const std::optional<std::int64_t> b = leading_integer(right.text);
  if (!a || !b || !is_settled(left) || !is_settled(right) ||
      !is_any(relation, {"-eq", "-ne", "-lt", "-le", "-gt", "-ge"})) {
    return Truth::kMaybe;
  }
  if (a == b) return truth_of(is_any(relation, {"-eq", "-le", "-ge"}));
  return truth_of(relation == "-ne" || relation.starts_with(a < b ? "-l" : "-g"));
}

}  // namespace

Truth evaluate_test(std::span<const Field> words) {
  constexpr size_t kMostWords = 64;
  if (words.size() > kMostWords) return Truth::kMaybe;
  for (const bool is_or : {true, false}) {
    for (size_t i = 1; i + 1 < words.size(); ++i) {
      if (!(is_or ? is_any(words[i].text, {"||", "-o"}) : is_any(words[i].text, {"&&", "-a"})))
        continue;
      const Truth left = evaluate_test(words.first(i));
      const Truth right = evaluate_test(words.subspan(i + 1));
      return is_or ? std::max(left, right) : std::min(left, right);
    }
  }
  if (words.size() > 1 && words[0].text == "!") return negated(evaluate_test(words.subspan(1)));
  if (words.size() == 3) return compare_fields(words[0], words[1].text, words[2]);
  if (words.empty() || words.size() > 2 || !is_settled(words.back())) return Truth::kMaybe;
  const Truth has_text = truth_of(!words.back().text.empty());
  if (words.size() == 1) return words[0].text.starts_with('-') ? Truth::kMaybe : has_text;
  return words[0].text == "-n"   ? has_text
         : words[0].text == "-z" ? negated(has_text)
                                 : Truth::kMaybe;
}

Truth matches_pattern(const Field& subject, const Field& pattern) {
  constexpr int kMostWildcards = 4;
  if (pattern.text == "*") return Truth::kYes;
  if (!is_settled(subject) || !is_settled(pattern) ||
      std::ranges::count(pattern.text, '*') > kMostWildcards)
    return Truth::kMaybe;
  return truth_of(fnmatch(pattern.text.c_str(), subject.text.c_str(), 0) == 0);
}

}  // namespace shardwise
