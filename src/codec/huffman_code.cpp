#include "codec/huffman_code.hpp"

#include <numeric>

namespace shardwise::codec {
namespace {

constexpr size_t kCodeSpace = size_t{1} << kLongestCode;
/// A written nibble is a length, or above kLongestCode one of these runs of the length before it.
constexpr std::array<size_t, 4> kLengthRuns{2, 4, 16, 64};
static_assert(kLongestCode + kLengthRuns.size() == 15);

using Symbols = std::array<std::uint8_t, 256>;
using CodesOfLength = std::array<size_t, kLongestCode + 1>;

/// A stable counting sort of the first `size` symbols. It has no branch to mispredict.
template <size_t kKeys, class Key>
Symbols sorted_by(const Symbols& symbols, size_t size, Key key) {
  std::array<std::uint16_t, kKeys + 1> starts{};
  for (size_t i = 0; i < size; ++i) ++starts[key(symbols[i]) + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  Symbols sorted{};
  for (size_t i = 0; i < size; ++i) sorted[starts[key(symbols[i])]++] = symbols[i];
  return sorted;
}

/// Lists the bytes whose entry is not zero, and returns how many there are.
template <class T>
size_t list_present(const std::array<T, 256>& entries, Symbols& symbols) {
  size_t size = 0;
  for (size_t symbol = 0; symbol < 256; ++symbol) {
    symbols[size] = symbol;
    size += entries[symbol] != 0;
  }
  return size;
}

/// Huffman's algorithm on ascending weights, with leaves that lie too deep counted at the limit.
CodesOfLength count_depths(std::span<const std::uint32_t> leaves) {
  // Nodes are made in ascending order too, so the lightest is at the head of one of two queues.
  std::array<std::uint32_t, 256> nodes{};
  std::array<std::uint8_t, 256> parent_of_leaf{};
  std::array<std::uint8_t, 256> parent_of_node{};
  const size_t root = leaves.size() - 2;
  for (size_t made = 0, leaf = 0, node = 0; made <= root; ++made) {
    for (int child = 0; child < 2; ++child) {
      if (leaf < leaves.size() && (node == made || leaves[leaf] <= nodes[node])) {
        nodes[made] += leaves[leaf];
        parent_of_leaf[leaf++] = made;
      } else {
        nodes[made] += nodes[node];
        parent_of_node[node++] = made;
      }
    }
  }
  std::array<std::uint8_t, 256> depth{};
  for (size_t node = root; node-- > 0;) depth[node] = depth[parent_of_node[node]] + 1;
  CodesOfLength codes{};
  for (size_t leaf = 0; leaf < leaves.size(); ++leaf) {
    ++codes[std::min<size_t>(depth[parent_of_leaf[leaf]] + 1, kLongestCode)];
  }
  return codes;
}

/// Lengthens codes until they fit the code space again. Each move frees one unit of it.
void make_room(CodesOfLength& codes) {
  size_t used = 0;
  for (size_t length = 1; length <= kLongestCode; ++length) {
    used += codes[length] * (kCodeSpace >> length);
  }
  for (; used > kCodeSpace; --used) {
    size_t length = kLongestCode - 1;
    while (codes[length] == 0) --length;
    --codes[length];
    --codes[kLongestCode];
    codes[length + 1] += 2;
  }
}

std::uint64_t entry_for(std::uint64_t symbol, std::uint64_t length) {
  return length | symbol << 8 | std::uint64_t{1} << DecodingTable::kCountShift;
}

/// Moves an entry's symbols up, so that adding entry_for puts another first. A full one is emptied.
std::uint64_t with_first_place_free(std::uint64_t entry) {
  constexpr std::uint64_t kSymbols = 0x00FF'FFFF'FFFF'FF00;
  // Arithmetic instead of a comparison, which SSE2 lacks for 64 bits.
  const std::uint64_t count = entry >> DecodingTable::kCountShift;
  const std::uint64_t has_room = ((count + 8 - DecodingTable::kMostSymbols) >> 3) - 1;
  return ((entry & kSymbols) << 8 | (entry & ~kSymbols)) & has_room;
}

}  // namespace

HuffmanCode HuffmanCode::fitted_to(const Histogram& counts) {
  Symbols symbols{};
  const size_t size = list_present(counts, symbols);
  symbols = sorted_by<256>(symbols, size, [&](size_t symbol) { return counts[symbol] & 0xFF; });
  symbols = sorted_by<256>(symbols, size, [&](size_t symbol) { return counts[symbol] >> 8; });

  // No code can be cheaper in code space than the longest, so rarer bytes are weighed as that.
  const std::uint32_t lightest = std::reduce(counts.begin(), counts.end(), 0U) / kCodeSpace;
  std::array<std::uint32_t, 256> weights{};
  for (size_t i = 0; i < size; ++i) {
    weights[i] = std::max<std::uint32_t>(counts[symbols[i]], lightest);
  }
  CodesOfLength codes = count_depths({weights.data(), size});
  make_room(codes);

  HuffmanCode code;
  for (size_t length = kLongestCode, i = 0; length > 0; --length) {
    for (size_t n = 0; n < codes[length]; ++n) code.lengths_[symbols[i++]] = length;
  }
  return code;
}

size_t HuffmanCode::write(std::uint8_t* out) const {
  size_t nibbles = 0;
  const auto put = [&](size_t nibble) {
    out[nibbles / 2] = nibbles % 2 == 0 ? nibble : out[nibbles / 2] | nibble << 4;
    ++nibbles;
  };
  for (size_t symbol = 0; symbol < 256;) {
    const std::uint8_t length = lengths_[symbol++];
    put(length);
    size_t repeats = 0;
    for (; symbol < 256 && lengths_[symbol] == length; ++symbol) ++repeats;
    for (size_t run = kLengthRuns.size(); repeats > 1 && run-- > 0;) {
      for (; repeats >= kLengthRuns[run]; repeats -= kLengthRuns[run]) put(kLongestCode + 1 + run);
    }
    if (repeats == 1) put(length);
  }
  return divide_up(nibbles, 2);
}

HuffmanCode HuffmanCode::read(FrameReader& in) {
  HuffmanCode code;
  size_t used = 0;
  std::uint8_t length = 0;
  std::uint8_t pair = 0;
  for (size_t symbol = 0, nibbles = 0; symbol < 256; ++nibbles) {
    pair = nibbles % 2 == 0 ? in.take_value<std::uint8_t>() : pair >> 4;
    const std::uint8_t nibble = pair & 0x0F;
    const size_t run = nibble <= kLongestCode ? 1 : kLengthRuns[nibble - kLongestCode - 1];
    if (nibble <= kLongestCode) length = nibble;
    if (symbol + run > 256) throw CorruptFrame("a Huffman code has too many lengths");
    for (const size_t end = symbol + run; symbol < end; ++symbol) code.lengths_[symbol] = length;
    if (length != 0) used += run * (kCodeSpace >> length);
  }
  if (used != kCodeSpace) throw CorruptFrame("a Huffman code is not complete");
  return code;
}

size_t HuffmanCode::bits_for(const Histogram& counts) const {
  return std::inner_product(counts.begin(), counts.end(), lengths_.begin(), 0U);
}

size_t HuffmanCode::sort_by_length(Symbols& symbols) const {
  const size_t size = list_present(lengths_, symbols);
  symbols = sorted_by<kLongestCode + 1>(symbols, size, [&](size_t i) { return lengths_[i]; });
  return size;
}

void HuffmanCode::fill(EncodingTable& table) const {
  Symbols symbols{};
  const size_t size = sort_by_length(symbols);
  for (size_t i = 0, used = 0; i < size; ++i) {
    const size_t length = lengths_[symbols[i]];
    table.entries[symbols[i]] = used << (64 - kLongestCode) | length;
    used += kCodeSpace >> length;
  }
}

// The table for k bits lies at entries[2^k]. Its part for a code of n bits is that code's symbol
// put before each entry of the table for k - n bits.
void HuffmanCode::fill(DecodingTable& table) const {
  Symbols symbols{};
  const size_t size = sort_by_length(symbols);
  table.lengths = lengths_;
  table.entries[1] = 0;
  const size_t most_spare_bits = kLongestCode - lengths_[symbols[0]];
  for (size_t bits = 1; bits <= kLongestCode; ++bits) {
    if (bits > most_spare_bits && bits < kLongestCode) continue;
    std::uint64_t* const start = table.entries.data() + (size_t{1} << bits);
    std::uint64_t* next = start;
    for (size_t i = 0; i < size && lengths_[symbols[i]] <= bits; ++i) {
      const size_t length = lengths_[symbols[i]];
      const size_t rests = size_t{1} << (bits - length);
      const std::uint64_t* rest = table.entries.data() + rests;
      const std::uint64_t alone = entry_for(symbols[i], length);
      for (size_t j = 0; j < rests; ++j) next[j] = alone + rest[j];
      next += rests;
    }
    if (bits < kLongestCode) std::transform(start, next, start, with_first_place_free);
    std::fill(next, start + (size_t{1} << bits), 0);
  }
}

}  // namespace shardwise::codec
