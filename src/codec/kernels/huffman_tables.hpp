#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace shardwise::codec {

/// Five codes and the seven bits left of a byte then fit in one 64-bit word.
constexpr size_t kLongestCode = 11;
/// A look-up has to wait for the one before it, so this many streams are decoded side by side.
constexpr size_t kHuffmanStreams = 4;

struct EncodingTable {
  /// A symbol's code in the highest bits, and its length in the lowest byte.
  std::array<std::uint64_t, 256> entries;
  /// The mean length of a code in the data. It affects only speed.
  float mean_length;
};

/// Maps the next kLongestCode bits of a stream to the symbols whose codes lie wholly in them.
/// From the lowest, an entry's bytes are the sum of their lengths, up to six symbols, and their
/// count.
struct DecodingTable {
  static constexpr size_t kMostSymbols = 6;
  static constexpr size_t kCountShift = 56;

  const std::uint64_t* by_next_bits() const { return &entries[size_t{1} << kLongestCode]; }

  /// The first half is the scratch from which the second is built.
  std::array<std::uint64_t, size_t{2} << kLongestCode> entries;
  std::array<std::uint8_t, 256> lengths;
};

/// Where the decoding of one stream stands. Codes run from each byte's highest bit down.
struct HuffmanStream {
  size_t bit;
  std::uint8_t* next;
  std::uint8_t* end;
};

using HuffmanStreams = std::array<HuffmanStream, kHuffmanStreams>;

}  // namespace shardwise::codec
