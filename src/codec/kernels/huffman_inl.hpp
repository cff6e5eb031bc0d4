// Part of vector.cpp: Huffman streams. These loops are not vector code, but they are compiled for
// each target because BMI2's shifts make them much faster.

constexpr size_t kCodesPerWord = 5;

ByteRange nonzero_range(const std::uint8_t* bytes, size_t size) {
  // Less one, a zero wraps to the top and so never is the least.
  const ByteVector one = hn::Set(kBytes, 1);
  ByteVector least = hn::Set(kBytes, 0xFF);
  ByteVector most = hn::Zero(kBytes);
  size_t i = 0;
  for (; i + hn::Lanes(kBytes) <= size; i += hn::Lanes(kBytes)) {
    const ByteVector some = hn::LoadU(kBytes, bytes + i);
    least = hn::Min(least, hn::Sub(some, one));
    most = hn::Max(most, some);
  }
  std::array<std::uint8_t, 3 * kGroupSize> candidates{};
  hn::StoreU(hn::Add(least, one), kBytes, candidates.data());
  hn::StoreU(most, kBytes, &candidates[kGroupSize]);
  std::copy(bytes + i, bytes + size, &candidates[2 * kGroupSize]);
  return scalar_kernels().nonzero_range(candidates.data(), candidates.size());
}

struct BitWriter {
  std::uint8_t* next;
  std::uint64_t bits = 0;
  /// How many of the lowest `bits` belong to *next.
  size_t pending = 0;

  template <size_t kCount>
  HWY_INLINE void put(const EncodingTable& table, const std::uint8_t* symbols) {
    // Joined apart from `bits`, so that one call's chain of shifts overlaps the next one's.
    std::uint64_t codes = 0;
    size_t length = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < kCount; ++i) {
      codes = codes << table.lengths[symbols[i]] | table.codes[symbols[i]];
      length += table.lengths[symbols[i]];
    }
    bits = bits << length | codes;
    pending += length;
    store(__builtin_bswap64(bits << (-pending & 63)), next);
    next += pending / 8;
    pending %= 8;
  }
};

size_t write_codes(const EncodingTable& table, const std::uint8_t* symbols, size_t count,
                   std::uint8_t* out) {
  BitWriter writer{out};
  size_t i = 0;
  for (; i + kCodesPerWord <= count; i += kCodesPerWord) {
    writer.put<kCodesPerWord>(table, symbols + i);
  }
  for (; i < count; ++i) writer.put<1>(table, symbols + i);
  return writer.next - out + (writer.pending != 0 ? 1 : 0);
}

/// How many words can be decoded from every stream with no check of bounds.
HWY_INLINE size_t safe_rounds(std::span<const HuffmanStream> streams, size_t size) {
  constexpr std::ptrdiff_t kMostRead = divide_up(kCodesPerWord * kLongestCode, 8);
  constexpr std::ptrdiff_t kMostWritten = kCodesPerWord * DecodingTable::kMostSymbols;
  std::ptrdiff_t rounds = PTRDIFF_MAX;
  for (const HuffmanStream& stream : streams) {
    const auto unread = static_cast<std::ptrdiff_t>(size - stream.bit / 8);
    rounds = std::min(rounds, (unread - 8) / kMostRead);
    rounds = std::min(rounds, (stream.end - stream.next - 8) / kMostWritten);
  }
  return std::max<std::ptrdiff_t>(rounds, 0);
}

template <size_t kStreams>
HWY_NOINLINE void read_words(const std::uint64_t* entries, const std::uint8_t* coded, size_t rounds,
                             HuffmanStream* streams) {
  std::array<std::uint8_t*, kStreams> next;
  std::array<std::uint64_t, kStreams> bits;
  for (size_t s = 0; s < kStreams; ++s) next[s] = streams[s].next;
  for (; rounds > 0; --rounds) {
    // The lowest bit is never looked up. Set, it counts the shifts.
#pragma GCC unroll 8
    for (size_t s = 0; s < kStreams; ++s) {
      const size_t bit = streams[s].bit;
      bits[s] = (__builtin_bswap64(load<std::uint64_t>(coded + bit / 8)) | 1) << (bit % 8);
    }
#pragma GCC unroll 32
    for (size_t i = 0; i < kCodesPerWord * kStreams; ++i) {
      const size_t s = i % kStreams;
      const size_t index = bits[s] >> (64 - kLongestCode);
      const auto* entry = reinterpret_cast<const std::uint8_t*>(entries + index);
      bits[s] <<= entry[DecodingTable::kLengthByte];
      store(entries[index], next[s]);
      next[s] += entry[DecodingTable::kCountByte];
    }
#pragma GCC unroll 8
    for (size_t s = 0; s < kStreams; ++s) {
      streams[s].bit = (streams[s].bit & ~size_t{7}) + __builtin_ctzll(bits[s]);
    }
  }
  for (size_t s = 0; s < kStreams; ++s) streams[s].next = next[s];
}

void read_codes(const DecodingTable& table, const std::uint8_t* coded, size_t size,
                HuffmanStreams& streams) {
  while (const size_t rounds = safe_rounds(streams, size)) {
    read_words<kHuffmanStreams>(table.by_next_bits(), coded, rounds, streams.data());
  }
  for (HuffmanStream& stream : streams) {
    while (const size_t rounds = safe_rounds({&stream, 1}, size)) {
      read_words<1>(table.by_next_bits(), coded, rounds, &stream);
    }
  }
  scalar_kernels().read_codes(table, coded, size, streams);
}
