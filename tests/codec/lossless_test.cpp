#include "codec/lossless.hpp"

#include <map>

#include "codec/checksum.hpp"
#include "codec/samples.hpp"

namespace shardwise::codec::samples {
namespace {

constexpr size_t kRatioCount = 1 << 16;

void expect_round_trips(LosslessCoder& coder, Element element, const Buffer& change,
                        const Buffer& base) {
  Buffer decoded(change.size(), std::byte{0xAA});
  coder.decode(element, encoded(coder, element, change), decoded);
  ASSERT_TRUE(decoded == change);

  Buffer values = base;
  for (size_t i = 0; i < values.size(); ++i) values[i] ^= change[i];
  const Buffer frame = encoded(coder, element, values, base);
  coder.decode_delta(element, frame, base, decoded);
  ASSERT_TRUE(decoded == values);
  Buffer in_place = base;
  coder.decode_delta(element, frame, in_place, in_place);
  ASSERT_TRUE(in_place == values);
}

double ratio_of(Element element, const Buffer& values, const Buffer& base = {}) {
  LosslessCoder coder;
  const Buffer frame = encoded(coder, element, values, base);
  Buffer decoded(values.size());
  if (base.empty()) {
    coder.decode(element, frame, decoded);
  } else {
    coder.decode_delta(element, frame, base, decoded);
  }
  EXPECT_TRUE(decoded == values);
  return static_cast<double>(frame.size()) / static_cast<double>(values.size());
}

double entropy_of_differences(const Buffer& values, const Buffer& base) {
  std::map<std::uint16_t, double> shares;
  for (size_t i = 0; i < values.size(); i += 2) {
    shares[load<std::uint16_t>(&values[i]) - load<std::uint16_t>(&base[i])] +=
        2.0 / static_cast<double>(values.size());
  }
  double bits = 0;
  for (const auto& [difference, share] : shares) bits -= share * std::log2(share);
  return bits;
}

TEST(Lossless, RoundTripsAnyBitsAtAnyLength) {
  Random random(1);
  LosslessCoder coder;
  for (size_t round = 0; round < 330; ++round) {
    const Element element = kElements[round % 3];
    const size_t count = round < 210 ? round / 3 : random() % (round < 320 ? 3000 : 40'000);
    SCOPED_TRACE(round);
    const size_t size = count * size_of(element);
    const Buffer change = patchwork(random, size);
    expect_round_trips(coder, element, change, noise(random, size));
  }
}

TEST(Lossless, RoundTripsAcrossChunks) {
  Random random(2);
  LosslessCoder coder;
  const Buffer change = patchwork(random, 2 * ((1 << 18) + 1));
  expect_round_trips(coder, Element::kBf16, change, noise(random, change.size()));
}

TEST(Lossless, KeepsRareValuesThatTheSampleMisses) {
  Random random(3);
  for (const std::uint16_t rare : {0x0000, 0x0080, 0x7F80, 0xFFFF}) {
    Buffer values = narrowed(normal(random, 20'000, 1), Element::kBf16);
    store(rare, &values[2 * (random() % 20'000)]);
    EXPECT_LT(ratio_of(Element::kBf16, values), 0.7);
  }
}

TEST(Lossless, NeedsNoMoreAlignmentThanAnElement) {
  Random random(4);
  LosslessCoder coder;
  for (const Element element : kElements) {
    const Buffer values = narrowed(normal(random, 5001, 1), element);
    const Bytes shifted = Bytes(values).subspan(size_of(element));
    Buffer frame(1 + max_encoded_size(element, 5000));
    frame.resize(1 + coder.encode(element, shifted, MutableBytes(frame).subspan(1)));
    Buffer decoded = copy_of(Bytes(values).first(size_of(element)));
    decoded.resize(values.size());
    coder.decode(element, Bytes(frame).subspan(1), MutableBytes(decoded).subspan(size_of(element)));
    EXPECT_TRUE(decoded == values);
  }
}

TEST(Lossless, RefusesBuffersOfTheWrongSize) {
  Random random(5);
  LosslessCoder coder;
  const Buffer values = noise(random, 1000);
  Buffer out(2000);
  const Bytes odd = Bytes(values).first(999);
  EXPECT_THROW(coder.encode(Element::kBf16, odd, out), std::invalid_argument);
  EXPECT_THROW(coder.encode_delta(Element::kBf16, values, out, out), std::invalid_argument);
  EXPECT_THROW(coder.encode(Element::kBf16, values, {out.data(), 900}), std::invalid_argument);
}

TEST(Lossless, ShrinksGradientsAndHardlyGrowsNoise) {
  Random random(6);
  const std::vector<float> gradient = normal(random, kRatioCount, 0.01F);
  EXPECT_LT(ratio_of(Element::kBf16, narrowed(gradient, Element::kBf16)), 0.67);
  EXPECT_LT(ratio_of(Element::kFp16, narrowed(gradient, Element::kFp16)), 0.86);
  EXPECT_LT(ratio_of(Element::kFp32, narrowed(gradient, Element::kFp32)), 0.84);
  EXPECT_LT(ratio_of(Element::kBf16, noise(random, kRatioCount)), 1.001);
}

TEST(Lossless, ShrinksMeansOfBf16Values) {
  Random random(7);
  std::vector<float> sum(kRatioCount);
  for (int rank = 0; rank < 2; ++rank) {
    add_widened(Element::kBf16, narrowed(normal(random, sum.size(), 0.01F), Element::kBf16), sum);
  }
  EXPECT_LT(ratio_of(Element::kFp32, narrowed(sum, Element::kFp32, 2)), 0.43);
}

TEST(Lossless, SpendsNextToNothingOnZerosAndFrozenWeights) {
  Random random(8);
  for (const Element element : kElements) {
    const Buffer row = narrowed(normal(random, 768, 0.01F), element);
    Buffer values(kRatioCount * size_of(element));
    EXPECT_LT(ratio_of(element, values), 0.0001);
    std::ranges::copy(row, values.begin() + 10'000);
    EXPECT_LT(ratio_of(element, values), 768.0 / kRatioCount);

    const Buffer frozen = noise(random, values.size());
    EXPECT_LT(ratio_of(element, frozen, frozen), 0.0001);
  }
}

TEST(Lossless, CodesWeightDeltasNearTheirEntropy) {
  Random random(9);
  const std::vector<float> before = normal(random, kRatioCount, 0.02F);
  for (const float step : {1e-4F, 3e-6F}) {
    std::vector<float> after = before;
    add_widened(Element::kFp32, bytes_of(normal(random, kRatioCount, step)), after);
    for (const Element element : {Element::kBf16, Element::kFp16}) {
      const Buffer values = narrowed(after, element);
      const Buffer base = narrowed(before, element);
      EXPECT_LT(16 * ratio_of(element, values, base), 1.15 * entropy_of_differences(values, base));
    }
  }
}

TEST(Checksum, IsXxh3AndSeesOneBit) {
  EXPECT_EQ(checksum({}), 0x2D06'8005'38D3'94C2U);
  Buffer bytes(10'000);
  const std::uint64_t before = checksum(bytes);
  bytes[7777] = std::byte{1};
  EXPECT_NE(checksum(bytes), before);
}

}  // namespace
}  // namespace shardwise::codec::samples
