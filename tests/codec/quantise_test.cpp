#include "codec/quantise.hpp"

#include <limits>

#include "codec/kernels/float_bits.hpp"
#include "codec/samples.hpp"

namespace shardwise::codec::samples {
namespace {

std::vector<float> received(Width width, const std::vector<float>& values,
                            std::vector<std::uint16_t>& residual) {
  Quantiser quantiser;
  std::vector<float> out(values.size(), NAN);
  quantiser.dequantise(width, quantised(quantiser, width, values, residual), out);
  return out;
}

double bits_a_value(Width width, const std::vector<float>& values) {
  Quantiser quantiser;
  std::vector<std::uint16_t> residual(values.size());
  return 8.0 * static_cast<double>(quantised(quantiser, width, values, residual).size()) /
         static_cast<double>(values.size());
}

void expect_within_half_a_step(Width width, const std::vector<float>& values) {
  std::vector<std::uint16_t> residual(values.size());
  const std::vector<float> out = received(width, values, residual);
  for (size_t start = 0; start < values.size(); start += kQuantBlockSize) {
    const size_t end = std::min(values.size(), start + kQuantBlockSize);
    float largest = 0;
    for (size_t i = start; i < end; ++i) largest = std::max(largest, std::abs(values[i]));
    const float step = std::max(largest / largest_code(width) * (17.0F / 16), 0x1p-126F);
    for (size_t i = start; i < end; ++i) {
      ASSERT_LE(std::abs(out[i] - values[i]), step * 0.5001F) << i;
      ASSERT_EQ(from_bf16(residual[i]), from_bf16(to_bf16(values[i] - out[i]))) << i;
    }
  }
}

TEST(Quantiser, ErrsByHalfAStepAtAnyLengthAndScale) {
  Random random(1);
  for (size_t count = 0; count < 140; ++count) {
    const float spread = std::ldexp(1.0F, static_cast<int>(count * 270 / 140) - 147);
    for (const Width width : kWidths) {
      expect_within_half_a_step(width, normal(random, count, spread));
    }
  }
  expect_within_half_a_step(Width::kInt4, normal(random, (1 << 17) + 33, 1));
}

TEST(Quantiser, KeepsAnOutlierToItsBlock) {
  Random random(2);
  std::vector<float> values = normal(random, 1000, 1e-6F);
  values[100] = std::nextafter(0x1p127F, 0.0F);
  std::fill_n(values.begin() + 300, 200, 0.0F);
  for (const Width width : kWidths) expect_within_half_a_step(width, values);
}

TEST(Quantiser, SendsInTheEndWhatItOnceLost) {
  constexpr size_t kCount = 300;
  constexpr int kSteps = 100;
  Random random(3);
  for (const Width width : kWidths) {
    std::vector<std::uint16_t> residual(kCount);
    std::vector<double> owed(kCount);
    // All that is lost for good is the rounding of each sum to fp32 and each residual to bf16.
    std::vector<double> rounding(kCount);
    for (int step = 0; step < kSteps; ++step) {
      std::vector<float> values = normal(random, kCount, 1);
      values[0] = 0.004F;  // Alone it would always round to zero.
      const std::vector<float> out = received(width, values, residual);
      for (size_t i = 0; i < kCount; ++i) {
        owed[i] += double{values[i]} - out[i];
        rounding[i] += std::abs(out[i]) * 0x1p-23 + std::abs(from_bf16(residual[i])) * 0x1p-8;
      }
    }
    for (size_t i = 0; i < kCount; ++i) ASSERT_NEAR(owed[i], from_bf16(residual[i]), rounding[i]);
  }
}

TEST(Quantiser, RefusesWhatIsNotFiniteOrCouldOverflow) {
  Quantiser quantiser;
  Buffer out(max_encoded_size(Element::kBf16, 2000));
  for (const float bad : {NAN, -NAN, INFINITY, -INFINITY, std::numeric_limits<float>::max()}) {
    for (const size_t at : {0, 1500, 1999}) {
      std::vector<float> values(2000, 0.3F);
      std::vector<std::uint16_t> residual(2000, to_bf16(0.01F));
      values[at] = bad;
      EXPECT_FALSE(quantiser.quantise(kWidths[at % 2], values, residual, out));
      EXPECT_EQ(residual, std::vector<std::uint16_t>(2000));
    }
  }
  std::vector<std::uint16_t> overflowed{to_bf16(INFINITY)};
  EXPECT_FALSE(quantiser.quantise(Width::kInt8, std::vector{1.0F}, overflowed, out));
}

TEST(Quantiser, StaysWithinItsBudgetOfBits) {
  Random random(4);
  std::vector<float> values(1 << 15);
  EXPECT_LT(bits_a_value(Width::kInt8, values), 0.01);
  std::uniform_real_distribution<float> uniform(-1, 1);
  for (float& value : values) value = uniform(random);
  EXPECT_LT(bits_a_value(Width::kInt8, values), 8.3);
  EXPECT_LT(bits_a_value(Width::kInt4, values), 4.3);
  EXPECT_LT(bits_a_value(Width::kInt4, normal(random, values.size(), 1)), 4.0);
}

TEST(Quantiser, ScalesAResidual) {
  std::vector<std::uint16_t> residual(37, to_bf16(-3));
  scale_residual(residual, 0.25F);
  EXPECT_EQ(residual, std::vector<std::uint16_t>(37, to_bf16(-0.75F)));
}

}  // namespace
}  // namespace shardwise::codec::samples
