#include "readers/text/keyword_index.hpp"

#include <cstring>
#include <stdexcept>

namespace shardwise {

size_t KeywordIndex::hash(const char* four_bytes) {
  std::uint32_t word = 0;
  std::memcpy(&word, four_bytes, sizeof word);
  return (word * 0x9E3779B1U) >> (32 - kHashBits);
}

void KeywordIndex::add(std::string_view keyword, std::uint32_t mask) {
  if (keyword.size() < 4) throw std::logic_error("a keyword needs four bytes");
  std::uint16_t& first = first_[hash(keyword.data())];
  entries_.push_back({keyword, mask, first});
  first = static_cast<std::uint16_t>(entries_.size() - 1);
}

std::uint32_t KeywordIndex::find(std::string_view text) const {
  std::uint32_t found = 0;
  for (size_t i = 0; i + 4 <= text.size(); ++i) {
    for (size_t e = first_[hash(&text[i])]; e != 0; e = entries_[e].next) {
      const Entry& entry = entries_[e];
      if ((found & entry.mask) == 0 && text.substr(i).starts_with(entry.keyword))
        found |= entry.mask;
    }
  }
  return found;
}

}  // namespace shardwise
