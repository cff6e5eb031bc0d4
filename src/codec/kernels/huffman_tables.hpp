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
  std::array<std::uint64_t, 256> codes;
  std::array<std::uint8_t, 256> lengths;
};

/// Maps the next kLongestCode bits of a stream to the symbols whose codes lie wholly in them.
/// An entry's bytes are up to six symbols, the sum of their lengths, and their count.
struct DecodingTable {
  static constexpr size_t kMostSymbols = 6;
  static constexpr size_t kLengthByte = 6;
  static constexpr size_t kCountByte = 7;

  static constexpr std::uint64_t entry_for(std::uint64_t symbol, std::uint64_t length) {
    return symbol | length << (8 * kLengthByte) | std::uint64_t{1} << (8 * kCountByte);
  }
  /// The one symbol of `first`, and then those of `rest` if there is room.
  static constexpr std::uint64_t prefixed(std::uint64_t first, std::uint64_t rest) {
    constexpr std::uint64_t kSymbols = (std::uint64_t{1} << (8 * kMostSymbols)) - 1;
    // Arithmetic instead of a comparison, which SSE2 lacks for 64 bits.
    const std::uint64_t has_room = (((rest >> (8 * kCountByte)) + 8 - kMostSymbols) >> 3) - 1;
    return first + (((rest & kSymbols) << 8 | (rest & ~kSymbols)) & has_room);
  }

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
