// Every instruction set that this CPU has must give the bits of the scalar reference.
#include <functional>
#include <numeric>

#include <hwy/targets.h>

#include "codec/checksum.hpp"
#include "codec/samples.hpp"

namespace shardwise::codec::samples {
namespace {

/// The checksums of all that a run of the codecs wrote.
using Outputs = std::vector<std::uint64_t>;

/// `pinned` is the checksum of the outputs, which ties together CPUs of different architectures.
void expect_same_on_every_target(std::uint64_t pinned, const std::function<Outputs()>& run) {
  const std::vector<std::int64_t> targets = hwy::SupportedAndGeneratedTargets();
  hwy::SetSupportedTargetsForTest(HWY_SCALAR | HWY_EMU128);
  EXPECT_EQ(&best_kernels(), &scalar_kernels());
  const Outputs reference = run();
  EXPECT_EQ(checksum(bytes_of(reference)), pinned);
  for (const std::int64_t target : targets) {
    if (target == HWY_SCALAR || target == HWY_EMU128) continue;
    hwy::SetSupportedTargetsForTest(target);
    EXPECT_NE(&best_kernels(), &scalar_kernels());
    EXPECT_EQ(run(), reference) << hwy::TargetName(target);
  }
  hwy::SetSupportedTargetsForTest(0);
}

/// Any bits, but in runs whose exponents lie close together and below `limit`.
std::vector<float> floats_of_all_sizes(Random& random, size_t count, size_t limit) {
  std::vector<float> values(count);
  size_t lowest = 0;
  for (float& value : values) {
    if (random() % 100 == 0) lowest = random() % 2 == 0 ? random() % limit : 0;
    const size_t exponent = std::min(lowest + random() % 3, limit - 1);
    const std::uint32_t bits = (random() & 0x807F'FFFF) | exponent << 23;
    value = std::bit_cast<float>(exponent == 0 ? bits >> (random() % 32) & 0x807F'FFFF : bits);
  }
  return values;
}

TEST(EveryTarget, CodesLosslesslyAlike) {
  expect_same_on_every_target(0x89FD'DC8A'CAD1'666DU, [] {
    Random random(1);
    LosslessCoder coder;
    Outputs outputs;
    for (size_t round = 0; round < 48; ++round) {
      const Element element = kElements[round % 3];
      const size_t size = (1 + random() % (round < 42 ? 1500 : 20'000)) * size_of(element);
      const Buffer values = patchwork(random, size);
      const Buffer base = round % 2 == 0 ? Buffer() : patchwork(random, size);
      const Buffer frame = encoded(coder, element, values, base);
      Buffer decoded(size);
      base.empty() ? coder.decode(element, frame, decoded)
                   : coder.decode_delta(element, frame, base, decoded);
      EXPECT_TRUE(decoded == values);
      outputs.push_back(checksum(frame));
    }
    return outputs;
  });
}

TEST(EveryTarget, QuantisesAlike) {
  expect_same_on_every_target(0x40E9'4844'F36E'676BU, [] {
    Random random(2);
    Quantiser quantiser;
    Outputs outputs;
    for (const Width width : kWidths) {
      std::vector<std::uint16_t> residual(10'007);
      for (int step = 0; step < 2; ++step) {
        std::vector<float> values = floats_of_all_sizes(random, residual.size(), 253);
        std::fill_n(values.begin() + 500, 200, step == 0 ? -0.0F : 0x1p-127F);
        const Buffer frame = quantised(quantiser, width, values, residual);
        quantiser.dequantise(width, frame, values);
        outputs.insert(outputs.end(),
                       {checksum(frame), checksum(bytes_of(values)), checksum(bytes_of(residual))});
      }
    }
    return outputs;
  });
}

TEST(EveryTarget, ConvertsAlike) {
  Random random(3);
  std::vector<std::uint16_t> patterns((1 << 16) + 6);
  std::iota(patterns.begin(), patterns.end(), 0);
  const std::vector<float> any = floats_of_all_sizes(random, patterns.size(), 256);
  expect_same_on_every_target(0xEFDC'C9AD'41E2'D265U, [&] {
    Outputs outputs;
    for (const Element element : kElements) {
      std::vector<float> sum = any;
      sum.resize(count_of(element, bytes_of(patterns)));
      add_widened(element, bytes_of(patterns), sum);
      outputs.push_back(checksum(bytes_of(sum)));
      outputs.push_back(checksum(narrowed(any, element, 3)));
      widen(element, bytes_of(patterns), sum);
      outputs.push_back(checksum(bytes_of(sum)));
      outputs.push_back(checksum(narrowed(sum, element, 2)));
    }
    std::vector<std::uint16_t> scaled = patterns;
    scale_residual(scaled, 0.3F);
    outputs.push_back(checksum(bytes_of(scaled)));
    return outputs;
  });
}

}  // namespace
}  // namespace shardwise::codec::samples
