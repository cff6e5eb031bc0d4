#include "base/saved_page.hpp"

#include <algorithm>

#include <re2/re2.h>

namespace shardwise {
namespace {

/// Drops tags and resolves the references that a browser writes.
class PageText final : public ByteSource {
 public:
  explicit PageText(ByteSource& inner) : inner_(inner) {}

  size_t read(std::span<char> buffer) override {
    while (text_.empty()) {
      const size_t size = inner_.read(buffer);
      if (size == 0) return 0;
      for (const char c : buffer.first(size)) take(c);
    }
    const size_t size = text_.copy(buffer.data(), buffer.size());
    text_.erase(0, size);
    return size;
  }

 private:
  void take(char c) {
    constexpr std::pair<std::string_view, char> kReferences[] = {{"&lt;", '<'},   {"&gt;", '>'},
                                                                 {"&amp;", '&'},  {"&quot;", '"'},
                                                                 {"&#39;", '\''}, {"&nbsp;", ' '}};
    if (is_in_tag_ || c == '<') {
      is_in_tag_ = c != '>';
      return;
    }
    pending_ += c;
    const auto* const found = std::ranges::find_if(
        kReferences, [&](const auto& reference) { return reference.first.starts_with(pending_); });
    if (found != std::end(kReferences)) {
      if (found->first != pending_) return;
      pending_.assign(1, found->second);
    }
    text_ += pending_;
    pending_.clear();
  }

  ByteSource& inner_;
  std::string text_;
  std::string pending_;  ///< what may yet become a reference
  bool is_in_tag_ = false;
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
