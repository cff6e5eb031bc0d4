#include "base/saved_page.hpp"

#include <map>
#include <utility>

#include <re2/re2.h>

#include "base/text.hpp"

namespace shardwise {
namespace {

/// Only those of ASCII and of the no-break space: no reader looks for any other.
std::string resolved(const std::string& reference) {
  static const std::map<std::string, char> named{{"&lt;", '<'},    {"&gt;", '>'},
                                                 {"&amp;", '&'},   {"&quot;", '"'},
                                                 {"&apos;", '\''}, {"&nbsp;", ' '}};
  static const RE2 decimal("&#([0-9]+);");
  static const RE2 hexadecimal("&#[xX]([[:xdigit:]]+);");
  if (const auto found = named.find(reference); found != named.end()) return {found->second};
  int code = 0;
  if (!RE2::FullMatch(reference, decimal, &code))
    RE2::FullMatch(reference, hexadecimal, RE2::Hex(&code));
  if (code == 0xA0) code = ' ';
  return code > 0 && code < 0x80 ? std::string{static_cast<char>(code)} : reference;
}

/// Drops tags and resolves references.
class PageText final : public ByteSource {
 public:
  explicit PageText(ByteSource& inner) : inner_(inner) {}

  size_t read(std::span<char> buffer) override {
    while (text_.empty()) {
      const size_t size = inner_.read(buffer);
      for (const char c : buffer.first(size)) take(c);
      if (size == 0) text_ = std::exchange(markup_, "");
      if (size == 0 && text_.empty()) return 0;
    }
    const size_t size = text_.copy(buffer.data(), buffer.size());
    text_.erase(0, size);
    return size;
  }

 private:
  void take(char c) {
    constexpr size_t kLongestReference = 10;
    if (markup_.starts_with('<')) {
      if (c != '>' && markup_.size() < kLongestReference) markup_ += c;
      if (c == '>' && lower_case(std::exchange(markup_, "")).starts_with("<br")) text_ += '\n';
    } else if (c == '<' || c == '&') {
      text_ += std::exchange(markup_, std::string(1, c));
    } else if (markup_.empty()) {
      text_ += c;
    } else {
      markup_ += c;
      if (c == ';' || markup_.size() > kLongestReference)
        text_ += resolved(std::exchange(markup_, ""));
    }
  }

  ByteSource& inner_;
  std::string text_;
  std::string markup_;  ///< the start of a tag, or what may yet become a reference
};

}  // namespace

std::unique_ptr<ByteSource> open_saved_page(PeekableSource& source) {
  constexpr size_t kLongestPreamble = 4096;
  static const RE2 preamble(R"((?is)\s*(?:<!.*?>\s*)*<html.*?<body[^>]*>\s*<pre[^>]*>)",
                            RE2::Latin1);
  const std::string_view head = source.peek(kLongestPreamble);
  re2::StringPiece rest(head.data(), head.size());
  if (!RE2::Consume(&rest, preamble)) return nullptr;
  source.skip(head.size() - rest.size());
  return std::make_unique<PageText>(source);
}

}  // namespace shardwise
