// Part of vector.cpp: block quantisation. It uses the helpers of convert_inl.hpp.

constexpr size_t kHalfBlock = kQuantBlockSize / 2;
constexpr hn::Rebind<std::int8_t, FloatTag> kCodes;
/// Steps are found for this many blocks before any is used, which hides their long latency.
constexpr size_t kBlocksPerTile = 32;

HWY_INLINE Ints load_codes(const std::uint8_t* from) {
  return hn::PromoteTo(kInts, hn::LoadU(kCodes, reinterpret_cast<const std::int8_t*>(from)));
}

HWY_INLINE void store_codes(Ints codes, std::uint8_t* to) {
  hn::StoreU(hn::DemoteTo(kCodes, codes), kCodes, reinterpret_cast<std::int8_t*>(to));
}

/// Writes a block's values + residual, and returns the bits of the largest magnitude. As integers,
/// NaN and infinity compare above every number.
HWY_INLINE std::int32_t add_residual(const float* values, const std::uint16_t* residual,
                                     float* wanted) {
  Ints largest = hn::Zero(kInts);
  for (size_t i = 0; i < kQuantBlockSize; i += hn::Lanes(kFloats)) {
    const Floats sum =
        hn::Add(hn::LoadU(kFloats, values + i), load_widened(Element::kBf16, residual + i));
    hn::StoreU(sum, kFloats, wanted + i);
    largest = hn::Max(largest, hn::And(as_ints(sum), ints(kMagnitudeMask)));
  }
  return hn::GetLane(hn::MaxOfLanes(kInts, largest));
}

HWY_INLINE Floats steps_for(Width width, Ints largest) {
  const Floats exact = hn::Mul(as_floats(largest), hn::Set(kFloats, 1.0F / largest_code(width)));
  const Ints dropped = ints(kStepDroppedBits);
  const Ints rounded = hn::AndNot(dropped, hn::Add(as_ints(exact), dropped));
  return as_floats(hn::Max(rounded, ints(kSmallestNormalBits)));
}

HWY_INLINE Ints round_to_codes(const float* wanted, float step, float inverse,
                               std::uint16_t* residual) {
  // From 2^23 up a float has no fraction, so the addition rounds and leaves the code in the low
  // bits.
  const Floats shifter = hn::Set(kFloats, 0x1.8p23F);
  const Floats exact = hn::LoadU(kFloats, wanted);
  const Floats shifted = hn::Add(hn::Mul(exact, hn::Set(kFloats, inverse)), shifter);
  const Floats sent = hn::Mul(hn::Sub(shifted, shifter), hn::Set(kFloats, step));
  store_halves(round_to_bf16(hn::Sub(exact, sent)), residual);
  return hn::Sub(as_ints(shifted), as_ints(shifter));
}

HWY_INLINE void round_block(Width width, const float* wanted, float step, float inverse,
                            std::uint16_t* residual, std::uint8_t* codes) {
  for (size_t i = 0; i < kHalfBlock; i += hn::Lanes(kFloats)) {
    const size_t j = i + kHalfBlock;
    const Ints first = round_to_codes(wanted + i, step, inverse, residual + i);
    const Ints second = round_to_codes(wanted + j, step, inverse, residual + j);
    if (width == Width::kInt8) {
      store_codes(first, codes + i);
      store_codes(second, codes + j);
    } else {
      store_codes(hn::Or(hn::And(first, ints(0x0F)), hn::ShiftLeft<4>(second)), codes + i);
    }
  }
}

size_t quantise(Width width, const float* values, size_t blocks, std::uint16_t* residual,
                std::uint16_t* steps, std::uint8_t* codes) {
  HWY_ALIGN std::array<float, kBlocksPerTile * kQuantBlockSize> wanted;
  std::array<std::int32_t, kBlocksPerTile> largest{};
  std::array<float, kBlocksPerTile> step;
  std::array<float, kBlocksPerTile> inverse;
  size_t written = 0;
  for (size_t first = 0; first < blocks; first += kBlocksPerTile) {
    const size_t tile = std::min(kBlocksPerTile, blocks - first);
    for (size_t i = 0; i < tile; ++i) {
      const size_t at = (first + i) * kQuantBlockSize;
      largest[i] = add_residual(values + at, residual + at, &wanted[i * kQuantBlockSize]);
      if (largest[i] >= std::int32_t{kUnquantisableBits}) return kNotQuantisable;
    }
    for (size_t i = 0; i < tile; i += hn::Lanes(kFloats)) {
      const Floats found = steps_for(width, hn::LoadU(kInts, &largest[i]));
      hn::StoreU(found, kFloats, &step[i]);
      hn::StoreU(hn::Div(hn::Set(kFloats, 1.0F), found), kFloats, &inverse[i]);
    }
    for (size_t i = 0; i < tile; ++i) {
      round_block(width, &wanted[i * kQuantBlockSize], step[i], inverse[i],
                  residual + (first + i) * kQuantBlockSize, codes + written);
      const bool sent = largest[i] > std::int32_t{kSmallestNormalBits / 2};
      steps[first + i] = sent ? bits_of(step[i]) >> 16 : 0;
      written += sent ? code_bytes_per_block(width) : 0;
    }
  }
  return written;
}

size_t dequantise(Width width, const std::uint16_t* steps, const std::uint8_t* codes, size_t blocks,
                  float* values) {
  size_t read = 0;
  for (size_t block = 0; block < blocks; ++block, values += kQuantBlockSize) {
    if (steps[block] == 0) {
      std::memset(values, 0, kQuantBlockSize * sizeof(float));
      continue;
    }
    const Floats step = hn::Set(kFloats, from_bf16(steps[block]));
    for (size_t i = 0; i < kHalfBlock; i += hn::Lanes(kFloats)) {
      Ints first = load_codes(codes + read + i);
      const Ints second = width == Width::kInt8 ? load_codes(codes + read + i + kHalfBlock)
                                                : hn::ShiftRight<4>(first);
      if (width == Width::kInt4) first = hn::ShiftRight<28>(hn::ShiftLeft<28>(first));
      hn::StoreU(hn::Mul(hn::ConvertTo(kFloats, first), step), kFloats, values + i);
      hn::StoreU(hn::Mul(hn::ConvertTo(kFloats, second), step), kFloats, values + i + kHalfBlock);
    }
    read += code_bytes_per_block(width);
  }
  return read;
}
