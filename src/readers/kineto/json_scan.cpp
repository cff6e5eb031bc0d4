#include "readers/kineto/json_scan.hpp"

#include "base/text.hpp"

namespace shardwise::kineto {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

/// Walks the container at `start` until it closes, or until `stop` accepts a string of its own.
template <typename Stop>
size_t walk_container(std::string_view text, size_t start, Stop stop) {
  int depth = 0;
  for (size_t i = start; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      if (depth == 1 && stop(text.substr(i))) return i;
      for (++i; i < text.size() && text[i] != '"'; ++i) {
        if (text[i] == '\\') ++i;
      }
    } else if (c == '{' || c == '[') {
      ++depth;
    } else if ((c == '}' || c == ']') && --depth == 0) {
      return i + 1;
    }
  }
  return kNowhere;
}

bool is_event_start(std::string_view text, size_t brace) {
  size_t before = brace;
  for (const char expected : {',', '}'}) {
    while (before > 0 && is_space(text[before - 1])) --before;
    if (before == 0 || text[--before] != expected) return false;
  }
  constexpr size_t kLongestSearch = size_t{16} << 10;
  bool found = false;
  walk_container(text.substr(brace, kLongestSearch), 0, [&](std::string_view rest) {
    found = rest.starts_with("\"ph\"") && rest.substr(skip_spaces(rest, 4)).starts_with(':');
    return found;
  });
  return found;
}

}  // namespace

size_t container_end(std::string_view text, size_t start) {
  return walk_container(text, start, [](std::string_view) { return false; });
}

size_t next_event_start(std::string_view text, size_t from) {
  size_t brace = text.find('{', from);
  while (brace != kNowhere && !is_event_start(text, brace)) brace = text.find('{', brace + 1);
  return brace;
}

size_t last_event_start(std::string_view text) {
  size_t brace = text.rfind('{');
  while (brace != kNowhere && !is_event_start(text, brace)) {
    brace = text.substr(0, brace).rfind('{');
  }
  return brace;
}

EventArrayStart find_event_array(std::string_view text) {
  constexpr std::string_view kKey = "\"traceEvents\"";
  for (size_t key = text.find(kKey); key != kNowhere; key = text.find(kKey, key + 1)) {
    const size_t colon = skip_spaces(text, key + kKey.size());
    if (!text.substr(colon).starts_with(':')) continue;
    const size_t bracket = skip_spaces(text, colon + 1);
    if (text.substr(bracket).starts_with('[')) return {key, bracket + 1};
  }
  return {};
}

}  // namespace shardwise::kineto
