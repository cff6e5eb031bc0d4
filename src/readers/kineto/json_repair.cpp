#include "readers/kineto/json_repair.hpp"

#include <charconv>
#include <cmath>

#include "base/text.hpp"

namespace shardwise::kineto {
namespace {

/// Where a string stands decides what can follow it, and so which quote ends it.
enum class Place { kKey, kMember, kEventName, kElement };

bool is_json_scalar(std::string_view word) {
  if (is_any(word, {"true", "false", "null"})) return true;
  const std::string_view digits = word.substr(word.starts_with('-') ? 1 : 0);
  if (digits.empty() || !is_digit(digits.front()) || !is_digit(digits.back())) return false;
  if (digits.size() > 1 && digits[0] == '0' && is_digit(digits[1])) return false;
  double value = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  return error == std::errc() && end == word.data() + word.size();
}

/// The length of the valid escape that `text` starts with, or zero. Surrogates count as invalid.
size_t escape_length(std::string_view text) {
  if (text.size() >= 2 && contains("\"\\/bfnrt", text.substr(1, 1))) return 2;
  if (text.size() < 6 || text[1] != 'u') return 0;
  unsigned code = 0;
  const bool is_hex = std::from_chars(&text[2], text.data() + 6, code, 16).ptr == text.data() + 6;
  return is_hex && (code < 0xD800 || code > 0xDFFF) ? 6 : 0;
}

class Repairer {
 public:
  explicit Repairer(std::string_view text) : text_(text) {}

  std::optional<RepairedJson> run() {
    if (peek() != '{' || !container(0)) return {};
    return RepairedJson{std::move(out_), at_};
  }

 private:
  static constexpr int kDeepest = 64;

  char char_at(size_t position) const { return position < text_.size() ? text_[position] : '\0'; }
  char peek() {
    at_ = skip_spaces(text_, at_);
    return char_at(at_);
  }

  bool container(int depth) {
    if (depth > kDeepest) return false;
    const bool is_object = text_[at_] == '{';
    const char closer = is_object ? '}' : ']';
    out_ += text_[at_++];
    for (bool first = true;; first = false) {
      while (peek() == ',') ++at_;
      if (peek() == closer) break;
      if (!first) out_ += ',';
      if (!(is_object ? member(depth) : value(Place::kElement, depth))) return false;
    }
    out_ += text_[at_++];
    return true;
  }

  bool member(int depth) {
    const size_t key_start = out_.size();
    if (peek() != '"' || !string(Place::kKey)) return false;
    const bool is_name = depth == 0 && std::string_view(out_).substr(key_start) == "\"name\"";
    at_ = skip_spaces(text_, at_) + 1;
    out_ += ':';
    if (peek() == ',' || peek() == '}') {
      out_ += "null";
      return true;
    }
    return value(is_name ? Place::kEventName : Place::kMember, depth);
  }

  bool value(Place place, int depth) {
    const char first = peek();
    if (first == '{' || first == '[') return container(depth + 1);
    if (first == '"') return string(place);
    const size_t end = text_.find_first_of(",]}\n", at_);
    if (end == std::string_view::npos || end == at_) return false;
    const std::string_view word = trim(text_.substr(at_, end - at_));
    if (is_json_scalar(word)) {
      out_ += word;
    } else {
      write_string(word);
    }
    at_ = end;
    return true;
  }

  bool string(Place place) {
    size_t end = closing_quote(place);
    if (end == std::string_view::npos && place == Place::kEventName) {
      end = closing_quote(Place::kMember);
    }
    if (end == std::string_view::npos) return false;
    write_string(text_.substr(at_ + 1, end - at_ - 1));
    at_ = end + 1;
    return true;
  }

  size_t closing_quote(Place place) const {
    size_t quote = text_.find('"', at_ + 1);
    while (quote != std::string_view::npos && !can_follow(place, skip_spaces(text_, quote + 1))) {
      quote = text_.find('"', quote + 1);
    }
    return quote;
  }

  bool can_follow(Place place, size_t next) const {
    const char c = char_at(next);
    if (place == Place::kKey) return c == ':';
    const size_t after = skip_spaces(text_, next + 1);
    // A name is the user's text, which can itself look like JSON: only a key of an event ends it.
    if (place == Place::kEventName) {
      return c == ',' && is_any(key_at(after), {"pid", "tid", "ts", "dur", "ph", "cat", "args"});
    }
    if (c == (place == Place::kMember ? '}' : ']')) return structure_resumes(next);
    if (c != ',') return false;
    if (place == Place::kMember) return char_at(after) == '}' || !key_at(after).empty();
    return contains("\"[]{-0123456789", text_.substr(after, 1));
  }

  /// Whether the closing brackets at `position` lead on to another value, or to the end.
  bool structure_resumes(size_t position) const {
    position = text_.find_first_not_of("]} \t\r\n", position);
    if (position == std::string_view::npos || char_at(position) == '{') return true;
    return char_at(position) == ',' &&
           contains("\"[]{", text_.substr(skip_spaces(text_, position + 1), 1));
  }

  std::string_view key_at(size_t position) const {
    if (char_at(position) != '"') return {};
    const size_t end = text_.find_first_of("\"\n", position + 1);
    if (char_at(end) != '"' || char_at(skip_spaces(text_, end + 1)) != ':') return {};
    return text_.substr(position + 1, end - position - 1);
  }

  void write_string(std::string_view content) {
    out_ += '"';
    while (!content.empty()) {
      const char c = content[0];
      const size_t valid = c == '\\' ? escape_length(content) : utf8_length(content);
      if (c == '"' || (c == '\\' && valid == 0)) {
        out_ += {'\\', c};
      } else if (valid == 0 || static_cast<unsigned char>(c) < 0x20) {
        out_ += '?';
      } else {
        out_ += content.substr(0, valid);
      }
      content.remove_prefix(std::max<size_t>(valid, 1));
    }
    out_ += '"';
  }

  std::string_view text_;
  size_t at_ = 0;
  std::string out_;
};

}  // namespace

std::optional<RepairedJson> repair_object(std::string_view text) { return Repairer(text).run(); }

}  // namespace shardwise::kineto
