#pragma once

#include <bit>
#include <cmath>

#include "codec/kernels/kernels.hpp"

namespace shardwise::codec {

// Bit patterns of fp32.
constexpr std::uint32_t kMagnitudeMask = 0x7FFF'FFFF;
constexpr std::uint32_t kInfinityBits = 0x7F80'0000;
constexpr std::uint32_t kQuietNanBits = 0x7FC0'0000;
constexpr std::uint32_t kSmallestNormalBits = 0x0080'0000;

// Where fp16's ranges start, as fp32, and the difference between the two exponent biases.
constexpr std::uint32_t kFp16NormalBits = 113U << 23;
constexpr std::uint32_t kFp16OverflowBits = 143U << 23;
constexpr std::uint32_t kFp16Rebias = 112U << 23;

/// From 2^127 up, a step times a code could overflow.
constexpr std::uint32_t kUnquantisableBits = 254U << 23;
/// A step is rounded up to four bits of mantissa. It is then cheap to send, and its product with a
/// code is exact.
constexpr std::uint32_t kStepDroppedBits = (1U << 19) - 1;

constexpr float largest_code(Width width) { return width == Width::kInt8 ? 127.0F : 7.0F; }

inline std::uint32_t bits_of(float value) { return std::bit_cast<std::uint32_t>(value); }
inline float float_of(std::uint32_t bits) { return std::bit_cast<float>(bits); }

inline float with_canonical_nan(float value) {
  return std::isnan(value) ? float_of(kQuietNanBits) : value;
}

inline float from_bf16(std::uint16_t bits) { return float_of(std::uint32_t{bits} << 16); }

inline std::uint16_t to_bf16(float value) {
  const std::uint32_t bits = bits_of(with_canonical_nan(value));
  return static_cast<std::uint16_t>((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
}

inline float from_fp16(std::uint16_t bits) {
  const std::uint32_t magnitude = bits & 0x7FFFU;
  std::uint32_t wide = (magnitude << 13) + kFp16Rebias;
  if (magnitude >= 0x7C00) wide += kFp16Rebias;
  if (magnitude < 0x0400) wide = bits_of(static_cast<float>(magnitude) * 0x1p-24F);
  return float_of(wide | (bits & 0x8000U) << 16);
}

inline std::uint16_t to_fp16(float value) {
  if (std::isnan(value)) return 0x7E00;
  const std::uint32_t magnitude = bits_of(value) & kMagnitudeMask;
  std::uint32_t half = (magnitude - kFp16Rebias + 0xFFF + ((magnitude >> 13) & 1)) >> 13;
  if (magnitude >= kFp16OverflowBits) half = 0x7C00;
  // The last place of 0.5 is worth one fp16 subnormal, so the addition does the rounding.
  if (magnitude < kFp16NormalBits) half = bits_of(float_of(magnitude) + 0.5F) - bits_of(0.5F);
  return static_cast<std::uint16_t>(half | ((bits_of(value) >> 16) & 0x8000));
}

}  // namespace shardwise::codec
