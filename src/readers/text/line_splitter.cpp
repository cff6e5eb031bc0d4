#include "readers/text/line_splitter.hpp"

#include <algorithm>
#include <cctype>
#include <condition_variable>
#include <cstring>
#include <exception>
#include <mutex>
#include <vector>

#include "base/error.hpp"
#include "base/parallel.hpp"
#include "base/text.hpp"

namespace shardwise {
namespace {

/// Drops control sequences in place: ESC, "[", parameters, and one final letter.
std::string_view without_escapes(char* text, size_t size) {
  char* const end = text + size;
  char* kept = static_cast<char*>(std::memchr(text, '\x1b', size));
  if (kept == nullptr) return {text, size};
  for (const char* at = kept; at < end; ++at) {
    if (*at != '\x1b') {
      *kept++ = *at;
    } else if (at + 1 < end && at[1] == '[') {
      for (at += 2; at < end && *at >= ' ' && *at < '@';) ++at;
      if (at == end) break;
    } else if (at + 2 < end && at[1] == '(') {  // `tput sgr0` also chooses a character set.
      at += 2;
    }
  }
  return {text, static_cast<size_t>(kept - text)};
}

/// What web pages and word processors put in place of plain characters, or between them.
constexpr std::pair<std::string_view, std::string_view> kTypography[] = {
    {"\u00a0", " "},  {"\u202f", " "},  {"\u2018", "'"}, {"\u2019", "'"},
    {"\u201c", "\""}, {"\u201d", "\""}, {"\u200b", ""},  {"\ufeff", ""}};

/// The length of what `rest` starts with, and what it stood for; zero where it is plain.
std::pair<size_t, std::string_view> plain_form(std::string_view rest, char before) {
  for (const auto& [typeset, plain] : kTypography) {
    if (rest.starts_with(typeset)) return {typeset.size(), plain};
  }
  if (rest[0] == '\xa0' && static_cast<unsigned char>(before) < 0x80)
    return {1, " "};  // Windows-1252
  // A dash that starts a word was an option's hyphens: two of them, unless one letter follows.
  const auto is_letter = [&](size_t i) {
    return i < rest.size() && std::isalpha(static_cast<unsigned char>(rest[i])) != 0;
  };
  if ((rest.starts_with("\u2013") || rest.starts_with("\u2014")) && is_space(before) &&
      is_letter(3))
    return {3, is_letter(4) ? "--" : "-"};
  return {};
}

void make_plain(std::string& text) {
  // Each of them holds one of these bytes, which the blocks of a progress bar do not.
  size_t kept = std::min({text.find('\xa0'), text.find('\x80'), text.find('\xbf')});
  if (kept == std::string::npos) return;
  kept -= std::min<size_t>(kept, 2);
  for (size_t at = kept; at < text.size();) {
    const auto [length, plain] =
        static_cast<unsigned char>(text[at]) < 0x80
            ? std::pair<size_t, std::string_view>()
            : plain_form(std::string_view(text).substr(at), kept > 0 ? text[kept - 1] : '\n');
    if (length == 0) text[kept++] = text[at++];
    kept += plain.copy(&text[kept], plain.size());
    at += length;
  }
  text.resize(kept);
}

/// Whole lines of the text. Their numbers count from the block's start, from zero.
struct Block {
  std::string text;
  std::vector<Line> lines;
  std::int64_t line_feeds = 0;

  void split(const KeywordIndex& index) {
    lines.clear();
    line_feeds = 0;
    make_plain(text);
    const std::string_view whole = text;
    for (size_t start = 0; start < whole.size();) {
      const size_t feed = std::min(whole.find('\n', start), whole.size());
      size_t end = feed;
      while (end > start && whole[end - 1] == '\r') --end;
      for (size_t redraw = 0; start <= end; start = redraw + 1) {
        redraw = std::min(whole.substr(0, end).find('\r', start), end);
        Line& line = lines.emplace_back(
            Line{.raw = without_escapes(&text[start], redraw - start), .number = line_feeds});
        strip_prefixes(line);
        line.keywords = index.find(line.body);
      }
      line_feeds += feed < whole.size() ? 1 : 0;
      start = feed + 1;
    }
  }
};

/// Threads take blocks in turn, split them side by side, and visit their lines in order.
class LinePipeline {
 public:
  LinePipeline(const std::string& path, ByteSource& source, const KeywordIndex& index,
               const LineVisitor& visit)
      : path_(path), source_(source), index_(index), visit_(visit) {}

  void run(int threads) {
    // Most files end within their first block, and need no thread.
    Block first;
    if (pass(first)) {
      run_on_threads(threads, [&] {
        for (Block block; pass(block);) {
        }
      });
    }
    if (failure_ && !is_stopped_) std::rethrow_exception(failure_);
  }

 private:
  /// Returns whether more may follow.
  bool pass(Block& block) {
    try {
      std::unique_lock reading(source_mutex_);
      if (has_ended_) return false;
      const size_t number = taken_++;
      const bool has_more = fill(block.text);
      reading.unlock();
      block.split(index_);
      return visit_in_turn(number, block) && has_more;
    } catch (...) {
      const std::lock_guard lock(turn_mutex_);
      is_stopped_ = true;
      turn_.notify_all();
      throw;
    }
  }

  bool fill(std::string& text) {
    size_t filled = carried_.size();
    text.resize(kLongestLine);
    carried_.copy(text.data(), filled);
    try {
      while (filled < text.size() && !has_ended_) {
        const size_t got = source_.read(std::span<char>(text).subspan(filled));
        filled += got;
        has_ended_ = got == 0;
      }
    } catch (const InputError&) {
      failure_ = std::current_exception();
      has_ended_ = true;
    }
    text.resize(filled);
    const size_t last_break =
        has_ended_ ? std::string::npos
                   : text.find_last_of(
                         "\r\n", filled - (text.ends_with('\r') ? 2 : 1));  // never inside a CRLF
    const size_t cut = last_break == std::string::npos ? filled : last_break + 1;
    carried_.assign(text, cut);
    text.resize(cut);
    return !has_ended_;
  }

  bool visit_in_turn(size_t number, Block& block) {
    std::unique_lock lock(turn_mutex_);
    turn_.wait(lock, [&] { return is_stopped_ || visited_ == number; });
    for (Line& line : block.lines) {
      line.number += first_line_;
      line.path = &path_;
      is_stopped_ = is_stopped_ || !visit_(line);
    }
    first_line_ += block.line_feeds;
    ++visited_;
    turn_.notify_all();
    return !is_stopped_;
  }

  const std::string& path_;
  ByteSource& source_;
  const KeywordIndex& index_;
  const LineVisitor& visit_;

  std::mutex source_mutex_;
  std::string carried_;  ///< the start of a line that the last block cut
  size_t taken_ = 0;
  bool has_ended_ = false;
  std::exception_ptr failure_;

  std::mutex turn_mutex_;
  std::condition_variable turn_;
  size_t visited_ = 0;
  std::int64_t first_line_ = 1;
  bool is_stopped_ = false;
};

}  // namespace

void for_each_line(const std::string& path, ByteSource& source, const KeywordIndex& index,
                   int threads, const LineVisitor& visit) {
  // Visiting is about half of the work, and cannot be shared.
  constexpr int kMostUsefulThreads = 3;
  LinePipeline(path, source, index, visit).run(std::min(threads, kMostUsefulThreads));
}

}  // namespace shardwise
