#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace shardwise {

/// Finds which of many keywords a line holds in one pass, so that a log's cost does not grow with
/// the number of readers.
class KeywordIndex {
 public:
  /// `keyword` has at least four bytes, and outlives the index.
  void add(std::string_view keyword, std::uint32_t mask);
  /// The union of the masks of the keywords in `text`.
  std::uint32_t find(std::string_view text) const;

 private:
  struct Entry {
    std::string_view keyword;
    std::uint32_t word = 0;  ///< its first four bytes
    std::uint32_t mask = 0;
    std::uint16_t next = 0;
  };
  static constexpr int kHashBits = 13;
  static std::uint32_t word_at(const char* four_bytes);
  static size_t hash(std::uint32_t word) { return (word * 0x9E3779B1U) >> (32 - kHashBits); }

  /// For each hash of a keyword's first four bytes, a chain through `entries_`; zero ends it.
  std::vector<std::uint16_t> first_ = std::vector<std::uint16_t>(size_t{1} << kHashBits);
  std::vector<Entry> entries_ = std::vector<Entry>(1);
};

}  // namespace shardwise
