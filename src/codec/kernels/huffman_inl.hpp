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
  static constexpr size_t kMostBits = 56;

  std::uint8_t* next;
  /// The highest `pending` of these bits belong to *next.
  std::uint64_t bits = 0;
  size_t pending = 0;

  /// Writes nothing, and returns false, where the codes come to more than kMostBits.
  template <size_t kCount>
  HWY_INLINE bool put(const EncodingTable& table, const std::uint8_t* symbols) {
    // Whole entries are joined and summed. What their other field adds is masked off afterwards.
    std::uint64_t codes = 0;
    std::uint64_t length = 0;
#pragma GCC unroll 16
    for (size_t i = kCount; i > 0; --i) {
      const std::uint64_t entry = table.entries[symbols[i - 1]];
      codes = codes >> (entry & 63) | entry;
      length += entry;
    }
    length &= 0xFF;
    if (kCount > kCodesPerWord && HWY_UNLIKELY(length > kMostBits)) return false;
    bits |= (codes & ~std::uint64_t{0xFF}) >> pending;
    pending += length;
    store(__builtin_bswap64(bits), next);
    next += pending / 8;
    bits <<= pending & 56;
    pending %= 8;
    return true;
  }
};

/// Bets on fitting kCount codes in each word.
template <size_t kCount>
HWY_NOINLINE size_t write_words(const EncodingTable& table, const std::uint8_t* symbols,
                                size_t count, std::uint8_t* out) {
  BitWriter writer{out};
  const std::uint8_t* const end = symbols + count;
  for (const std::uint8_t* last = end - std::min(count, kCount); symbols < last;) {
    if (HWY_LIKELY(writer.put<kCount>(table, symbols))) {
      symbols += kCount;
    } else {
      // Keeps the compiler from holding every entry in a register for this rare path.
      std::atomic_signal_fence(std::memory_order_seq_cst);
      writer.put<kCodesPerWord>(table, symbols);
      symbols += kCodesPerWord;
    }
  }
  for (; symbols != end; ++symbols) writer.put<1>(table, symbols);
  return writer.next - out + (writer.pending != 0 ? 1 : 0);
}

size_t write_codes(const EncodingTable& table, const std::uint8_t* symbols, size_t count,
                   std::uint8_t* out) {
  if (table.mean_length < 3.3F) return write_words<12>(table, symbols, count, out);
  if (table.mean_length < 4.8F) return write_words<8>(table, symbols, count, out);
  if (table.mean_length < 7.0F) return write_words<6>(table, symbols, count, out);
  return write_words<kCodesPerWord>(table, symbols, count, out);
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
      const std::uint64_t entry = entries[bits[s] >> (64 - kLongestCode)];
      bits[s] <<= entry & 63;
      store(std::rotr(entry, 8), next[s]);
      next[s] += entry >> DecodingTable::kCountShift;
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
