#pragma once

#include <array>
#include <cmath>
#include <random>
#include <vector>

#include <gtest/gtest.h>

#include "codec/convert.hpp"
#include "codec/lossless.hpp"
#include "codec/quantise.hpp"

namespace shardwise::codec::samples {

using Buffer = std::vector<std::byte>;
using Random = std::mt19937;

constexpr std::array kElements{Element::kBf16, Element::kFp16, Element::kFp32};
constexpr std::array kWidths{Width::kInt8, Width::kInt4};

template <class T>
Bytes bytes_of(const std::vector<T>& items) {
  return std::as_bytes(std::span(items));
}

inline Buffer copy_of(Bytes bytes) { return {bytes.begin(), bytes.end()}; }

inline Buffer noise(Random& random, size_t size) {
  Buffer bytes(size);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  return bytes;
}

/// Runs of noise, zeros, one repeated byte, rare bytes and skewed bytes, which between them reach
/// every form of plane.
inline Buffer patchwork(Random& random, size_t size) {
  Buffer bytes(size);
  for (size_t start = 0; start < size;) {
    const size_t end = std::min(size, start + 1 + random() % (2 * size));
    const size_t kind = random() % 6;
    const size_t constant = random();
    const size_t rarity = size_t{2} << (random() % 12);
    for (; start < end; ++start) {
      const auto draw = static_cast<std::uint32_t>(random());
      size_t byte = 0;
      if (kind == 1 || (kind == 2 && draw % rarity == 0)) byte = draw >> 24;
      if (kind == 3) byte = constant;
      if (kind == 4) byte = constant + std::countr_zero(draw);
      if (kind == 5) byte = draw % rarity == 0 ? draw >> 24 : constant;
      bytes[start] = static_cast<std::byte>(byte);
    }
  }
  return bytes;
}

inline std::vector<float> normal(Random& random, size_t count, float spread) {
  std::normal_distribution<float> draw(0, spread);
  std::vector<float> values(count);
  for (float& value : values) value = draw(random);
  return values;
}

inline Buffer narrowed(const std::vector<float>& values, Element element, float divisor = 1) {
  Buffer bytes(values.size() * size_of(element));
  narrow(values, divisor, element, bytes);
  return bytes;
}

/// The frame has no spare capacity, so that a sanitizer sees any read past its end.
/// An empty `base` means no delta.
inline Buffer encoded(LosslessCoder& coder, Element element, Bytes values, Bytes base = {}) {
  Buffer room(max_encoded_size(element, count_of(element, values)));
  const size_t size = base.empty() ? coder.encode(element, values, room)
                                   : coder.encode_delta(element, values, base, room);
  return copy_of(Bytes(room).first(size));
}

inline Buffer quantised(Quantiser& quantiser, Width width, std::span<const float> values,
                        std::span<std::uint16_t> residual) {
  Buffer room(max_encoded_size(Element::kBf16, values.size()));
  return copy_of(Bytes(room).first(quantiser.quantise(width, values, residual, room).value()));
}

}  // namespace shardwise::codec::samples
