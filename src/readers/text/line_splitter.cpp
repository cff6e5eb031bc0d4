#include "readers/text/line_splitter.hpp"

#include <cstring>
#include <vector>

#include "base/error.hpp"

namespace shardwise {
namespace {

constexpr char kEscape = '\x1b';

/// Drops control sequences: ESC, "[", parameters, and one final letter.
std::string_view without_escapes(std::string_view text, std::string& storage) {
  size_t escape = text.find(kEscape);
  if (escape == std::string_view::npos) return text;
  storage.clear();
  for (; escape != std::string_view::npos; escape = text.find(kEscape)) {
    storage += text.substr(0, escape);
    size_t end = escape + 1;
    if (end < text.size() && text[end] == '[') {
      for (++end; end < text.size() && text[end] >= ' ' && text[end] < '@';) ++end;
      ++end;
    }
    text.remove_prefix(std::min(end, text.size()));
  }
  return storage += text;
}

class Splitter {
 public:
  Splitter(const std::string& path, const std::function<bool(const Line&)>& visit) : visit_(visit) {
    line_.path = &path;
    line_.number = 1;
  }

  /// Returns how much of `text` it used, which is all of it at the end of the input.
  size_t split(std::string_view text, bool is_end) {
    size_t start = 0;
    for (size_t feed = 0; goes_on_ && (feed = text.find('\n', start)) != std::string_view::npos;) {
      emit_pieces(text.substr(start, feed - start));
      ++line_.number;
      start = feed + 1;
    }
    std::string_view rest = text.substr(start);
    if (!is_end && text.size() - start < kLongestLine) return start;
    if (const size_t redraw = rest.rfind('\r'); !is_end && redraw != std::string_view::npos) {
      rest = rest.substr(0, redraw + 1);
    }
    if (!rest.empty()) emit_pieces(rest);
    return start + rest.size();
  }

  bool goes_on() const { return goes_on_; }

 private:
  void emit_pieces(std::string_view text) {
    while (text.ends_with('\r')) text.remove_suffix(1);
    for (size_t end = 0; goes_on_ && end != std::string_view::npos; text.remove_prefix(end + 1)) {
      end = text.find('\r');
      line_.raw = without_escapes(text.substr(0, end), cleaned_);
      strip_prefixes(line_);
      goes_on_ = visit_(line_);
    }
  }

  const std::function<bool(const Line&)>& visit_;
  Line line_;
  std::string cleaned_;
  bool goes_on_ = true;
};

}  // namespace

void for_each_line(const std::string& path, ByteSource& source,
                   const std::function<bool(const Line&)>& visit) {
  Splitter splitter(path, visit);
  std::vector<char> buffer(kLongestLine);
  size_t filled = 0;
  while (splitter.goes_on()) {
    size_t got = 0;
    try {
      got = source.read(std::span<char>(buffer).subspan(filled));
    } catch (const InputError&) {
      splitter.split({buffer.data(), filled}, true);
      throw;
    }
    filled += got;
    const size_t used = splitter.split({buffer.data(), filled}, got == 0);
    if (got == 0) return;
    std::memmove(buffer.data(), buffer.data() + used, filled - used);
    filled -= used;
  }
}

}  // namespace shardwise
