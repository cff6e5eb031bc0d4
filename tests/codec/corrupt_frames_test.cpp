// Under the sanitizers, these also show that no decoder leaves its buffers.
#include <functional>

#include "codec/huffman_code.hpp"
#include "codec/samples.hpp"

namespace shardwise::codec::samples {
namespace {

using Decoder = std::function<void(Bytes)>;

void expect_survives_damage(Random& random, const Buffer& frame, const Decoder& decode) {
  for (int round = 0; round < 4; ++round) {
    EXPECT_THROW(decode(copy_of(Bytes(frame).first(random() % frame.size()))), CorruptFrame);
  }
  Buffer longer = frame;
  longer.emplace_back();
  EXPECT_THROW(decode(longer), CorruptFrame);

  for (int round = 0; round < 12; ++round) {
    Buffer damaged = round == 0 ? noise(random, frame.size()) : frame;
    const size_t reach = round % 2 == 0 ? frame.size() : std::min<size_t>(frame.size(), 40);
    damaged[random() % reach] ^= static_cast<std::byte>(1 + random() % 255);
    try {
      decode(damaged);
    } catch (const CorruptFrame&) {
      continue;  // Wrong values would do as well.
    }
  }
}

TEST(CorruptFrames, DoNotHarmTheLosslessDecoder) {
  Random random(1);
  LosslessCoder coder;
  for (size_t round = 0; round < 60; ++round) {
    const Element element = kElements[round % 3];
    const Buffer values = patchwork(random, (1 + random() % 3000) * size_of(element));
    const Buffer frame = encoded(coder, element, values);
    Buffer out(values.size());
    expect_survives_damage(random, frame, [&](Bytes bytes) {
      round % 2 == 0 ? coder.decode(element, bytes, out)
                     : coder.decode_delta(element, bytes, out, out);
    });
    coder.decode(element, frame, out);
    EXPECT_TRUE(out == values);
  }
}

TEST(CorruptFrames, DoNotHarmTheQuantiser) {
  Random random(2);
  Quantiser quantiser;
  for (size_t round = 0; round < 20; ++round) {
    const Width width = kWidths[round % 2];
    std::vector<float> values = normal(random, 1 + random() % 4000, 1);
    std::vector<std::uint16_t> residual(values.size());
    expect_survives_damage(random, quantised(quantiser, width, values, residual),
                           [&](Bytes bytes) { quantiser.dequantise(width, bytes, values); });
  }
}

TEST(CorruptFrames, CannotNestBitmapsWithoutEnd) {
  Buffer out(1 << 18);
  const Buffer all_sparse(100'000, std::byte{3});
  EXPECT_THROW(LosslessCoder().decode(Element::kBf16, all_sparse, out), CorruptFrame);
}

TEST(HuffmanCode, IsCompleteHoweverSkewedTheCounts) {
  Random random(3);
  for (int round = 0; round < 300; ++round) {
    Histogram counts{1, 1};
    const size_t bits = 1 + random() % 16;
    for (size_t n = random() % 600; n > 0; --n) {
      counts[random() % 256] = 1 + (random() % 0xFFFF >> (15 - random() % bits));
    }
    const HuffmanCode code = HuffmanCode::fitted_to(counts);
    std::vector<std::uint8_t> written(HuffmanCode::kMostWrittenBytes);
    written.resize(code.write(written.data()));
    FrameReader reader(bytes_of(written));
    EXPECT_EQ(HuffmanCode::read(reader).bits_for(counts), code.bits_for(counts));
    reader.expect_end();
  }
}

}  // namespace
}  // namespace shardwise::codec::samples
