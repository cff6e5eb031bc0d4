// Part of vector.cpp: bytes to a bitmap and their nonzero bytes, and back.

/// One 64-bit word of the bitmap covers this many bytes.
constexpr size_t kBytesPerWord = 64;
constexpr hn::FixedTag<std::uint8_t, 8> kEightBytes;

/// For each byte of a bitmap, the shuffles of the eight bytes that it covers.
struct Shuffles {
  std::array<std::array<std::uint8_t, 8>, 256> drop;
  std::array<std::array<std::uint8_t, 8>, 256> restore;
};

constexpr Shuffles make_shuffles() {
  constexpr std::uint8_t kGivesZero = 0x80;
  Shuffles shuffles{};
  for (size_t marks = 0; marks < 256; ++marks) {
    std::uint8_t packed = 0;
    for (std::uint8_t i = 0; i < 8; ++i) {
      const bool marked = (marks >> i & 1) != 0;
      shuffles.restore[marks][i] = marked ? packed : kGivesZero;
      if (marked) shuffles.drop[marks][packed++] = i;
    }
  }
  return shuffles;
}

constexpr Shuffles kShuffles = make_shuffles();

HWY_INLINE void shuffle_eight(const std::uint8_t* from, const std::array<std::uint8_t, 8>& order,
                              std::uint8_t* to) {
  const auto indices = hn::LoadU(kEightBytes, order.data());
  hn::StoreU(hn::TableLookupBytesOr0(hn::LoadU(kEightBytes, from), indices), kEightBytes, to);
}

size_t count_marks(const std::uint8_t* bitmap, size_t size) {
  size_t count = 0;
  size_t i = 0;
  for (; i + 8 <= size; i += 8) count += hwy::PopCount(load<std::uint64_t>(bitmap + i));
  return count + scalar_kernels().count_marks(bitmap + i, size - i);
}

size_t mark_nonzero(const std::uint8_t* bytes, size_t size, std::uint8_t* bitmap) {
  size_t i = 0;
  // StoreMaskBits may write eight bytes whatever the number of lanes.
  for (; i + kBytesPerWord <= size; i += hn::Lanes(kBytes)) {
    const auto is_zero = hn::Eq(hn::LoadU(kBytes, bytes + i), hn::Zero(kBytes));
    hn::StoreMaskBits(kBytes, hn::Not(is_zero), bitmap + i / 8);
  }
  scalar_kernels().mark_nonzero(bytes + i, size - i, bitmap + i / 8);
  return count_marks(bitmap, divide_up(size, 8));
}

void drop_zeros(const std::uint8_t* bytes, size_t size, const std::uint8_t* bitmap,
                std::uint8_t* nonzero) {
  size_t i = 0;
  for (; i + kBytesPerWord <= size; i += kBytesPerWord) {
    if (load<std::uint64_t>(bitmap + i / 8) == 0) continue;
    for (size_t j = 0; j < kBytesPerWord / 8; ++j) {
      const std::uint8_t marks = bitmap[i / 8 + j];
      shuffle_eight(bytes + i + 8 * j, kShuffles.drop[marks], nonzero);
      nonzero += hwy::PopCount(marks);
    }
  }
  scalar_kernels().drop_zeros(bytes + i, size - i, bitmap + i / 8, nonzero);
}

void restore_zeros(const std::uint8_t* nonzero, const std::uint8_t* bitmap, size_t size,
                   std::uint8_t* bytes) {
  size_t i = 0;
  for (; i + kBytesPerWord <= size; i += kBytesPerWord) {
    if (load<std::uint64_t>(bitmap + i / 8) == 0) {
      std::memset(bytes + i, 0, kBytesPerWord);
      continue;
    }
    for (size_t j = 0; j < kBytesPerWord / 8; ++j) {
      const std::uint8_t marks = bitmap[i / 8 + j];
      shuffle_eight(nonzero, kShuffles.restore[marks], bytes + i + 8 * j);
      nonzero += hwy::PopCount(marks);
    }
  }
  scalar_kernels().restore_zeros(nonzero, bitmap + i / 8, size - i, bytes + i);
}
