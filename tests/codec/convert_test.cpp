#include "codec/convert.hpp"

#include <numeric>

#include "codec/samples.hpp"

namespace shardwise::codec::samples {
namespace {

/// A 16-bit format, by IEEE 754's definition.
struct Format {
  Element element;
  int mantissa_bits;
  int bias;

  int infinity() const { return 0x7FFF >> mantissa_bits << mantissa_bits; }
  /// For infinity, the number that would follow the largest.
  double magnitude(int bits) const {
    const int exponent = bits >> mantissa_bits;
    const int mantissa = bits % (1 << mantissa_bits) + (exponent != 0 ? 1 << mantissa_bits : 0);
    return std::ldexp(mantissa, std::max(exponent, 1) - bias - mantissa_bits);
  }
};

constexpr std::array kFormats{Format{Element::kBf16, 7, 127}, Format{Element::kFp16, 10, 15}};

std::vector<std::uint16_t> narrowed_bits(const std::vector<float>& values, Element element,
                                         float divisor) {
  std::vector<std::uint16_t> bits(values.size());
  narrow(values, divisor, element, std::as_writable_bytes(std::span(bits)));
  return bits;
}

TEST(Convert, WidensEverySixteenBitPattern) {
  std::vector<std::uint16_t> patterns(1 << 16);
  std::iota(patterns.begin(), patterns.end(), 0);
  for (const Format& format : kFormats) {
    std::vector<float> wide(patterns.size());
    std::vector<float> sum(patterns.size(), 1);
    widen(format.element, bytes_of(patterns), wide);
    add_widened(format.element, bytes_of(patterns), sum);
    for (const int bits : patterns) {
      const int rest = bits & 0x7FFF;
      if (rest > format.infinity()) {
        ASSERT_TRUE(std::isnan(wide[bits]) && std::isnan(sum[bits])) << bits;
        continue;
      }
      const double magnitude = rest == format.infinity() ? INFINITY : format.magnitude(rest);
      ASSERT_TRUE(std::abs(wide[bits]) == magnitude && std::signbit(wide[bits]) == (bits != rest) &&
                  sum[bits] == 1 + wide[bits])
          << bits;
    }
  }
}

TEST(Convert, NarrowsToNearestEvenAroundEveryValue) {
  for (const Format& format : kFormats) {
    std::vector<float> values;
    std::vector<std::uint16_t> expected;
    const auto add = [&](float value, int bits) {
      values.push_back(value);
      expected.push_back(bits);
    };
    for (int bits = 0; bits < format.infinity(); ++bits) {
      const auto tie =
          static_cast<float>((format.magnitude(bits) + format.magnitude(bits + 1)) / 2);
      add(static_cast<float>(format.magnitude(bits)), bits);
      add(std::nextafter(tie, 0.0F), bits);
      add(tie, bits + bits % 2);
      add(std::nextafter(tie, INFINITY), bits + 1);
    }
    add(INFINITY, format.infinity());
    EXPECT_TRUE(narrowed_bits(values, format.element, 1) == expected);
    for (std::uint16_t& bits : expected) bits |= 0x8000;
    EXPECT_TRUE(narrowed_bits(values, format.element, -1) == expected);
  }
}

TEST(Convert, KeepsNanWhateverItsPayload) {
  for (const std::uint32_t nan : {0x7F80'0001U, 0x7FFF'FFFFU, 0xFFFF'FFFFU, 0xFFC0'0000U}) {
    const std::vector<float> values(35, std::bit_cast<float>(nan));
    for (const Element element : kElements) {
      std::vector<float> back(values.size());
      widen(element, narrowed(values, element), back);
      for (const float value : back) ASSERT_EQ(std::bit_cast<std::uint32_t>(value), 0x7FC0'0000U);
    }
  }
}

TEST(Convert, DividesRatherThanMultiplyingByAReciprocal) {
  Random random(1);
  std::vector<float> values = normal(random, 1001, 1);
  const Buffer thirds = narrowed(values, Element::kFp32, 3);
  for (float& value : values) value /= 3;
  EXPECT_TRUE(thirds == copy_of(bytes_of(values)));
}

TEST(Convert, RefusesCountsThatDiffer) {
  std::vector<float> wide(3);
  Buffer bytes(8);
  EXPECT_THROW(widen(Element::kBf16, bytes, wide), std::invalid_argument);
  EXPECT_THROW(add_widened(Element::kFp32, bytes, wide), std::invalid_argument);
  EXPECT_THROW(narrow(wide, 1, Element::kFp16, bytes), std::invalid_argument);
}

}  // namespace
}  // namespace shardwise::codec::samples
