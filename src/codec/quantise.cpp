// A frame is a run of chunks. A chunk is three planes: the exponents of its blocks' steps, their
// mantissas two to a byte, and the codes of the blocks whose step is not zero.
#include "codec/quantise.hpp"

namespace shardwise::codec {
namespace {

constexpr size_t kQuantisedPerChunk = PlaneCoder::kLargestPlane;

std::uint8_t exponent_of_step(std::uint16_t step) { return step >> 7; }
std::uint8_t mantissa_of_step(std::uint16_t step) { return step >> 3 & 0x0F; }
std::uint16_t step_of(unsigned exponent, unsigned mantissa) {
  return exponent << 7 | mantissa << 3;
}

}  // namespace

std::optional<size_t> Quantiser::quantise(Width width, std::span<const float> values,
                                          std::span<std::uint16_t> residual, MutableBytes out) {
  require(residual.size() == values.size(), "quantise: the residual differs in count");
  FrameWriter writer(out);
  for (size_t first = 0; first < values.size(); first += kQuantisedPerChunk) {
    const size_t count = std::min(kQuantisedPerChunk, values.size() - first);
    if (!quantise_chunk(width, values.subspan(first, count), &residual[first], writer)) {
      std::ranges::fill(residual, 0);
      return std::nullopt;
    }
  }
  return writer.size();
}

void Quantiser::dequantise(Width width, Bytes encoded, std::span<float> values) {
  FrameReader reader(encoded);
  for (size_t first = 0; first < values.size(); first += kQuantisedPerChunk) {
    const size_t count = std::min(kQuantisedPerChunk, values.size() - first);
    dequantise_chunk(width, reader, values.subspan(first, count));
  }
  reader.expect_end();
}

bool Quantiser::quantise_chunk(Width width, std::span<const float> values, std::uint16_t* residual,
                               FrameWriter& out) {
  const Kernels& kernels = best_kernels();
  const size_t whole = values.size() / kQuantBlockSize;
  const size_t blocks = divide_up(values.size(), kQuantBlockSize);
  std::uint16_t* steps = grown_to(steps_, blocks + 1);
  std::uint8_t* codes = grown_to(codes_, blocks * code_bytes_per_block(width));

  size_t size = kernels.quantise(width, values.data(), whole, residual, steps, codes);
  if (size == kNotQuantisable) return false;
  if (whole < blocks) {
    const size_t start = whole * kQuantBlockSize;
    std::array<float, kQuantBlockSize> last{};
    std::array<std::uint16_t, kQuantBlockSize> last_residual{};
    std::ranges::copy(values.subspan(start), last.begin());
    std::copy(residual + start, residual + values.size(), last_residual.begin());
    const size_t more =
        kernels.quantise(width, last.data(), 1, last_residual.data(), steps + whole, codes + size);
    if (more == kNotQuantisable) return false;
    std::copy_n(last_residual.begin(), values.size() - start, residual + start);
    size += more;
  }
  encode_steps(blocks, out);
  plane_coder_.encode({codes, size}, out);
  return true;
}

void Quantiser::dequantise_chunk(Width width, FrameReader& in, std::span<float> values) {
  const Kernels& kernels = best_kernels();
  const size_t whole = values.size() / kQuantBlockSize;
  const size_t blocks = divide_up(values.size(), kQuantBlockSize);
  decode_steps(blocks, in);
  const std::uint16_t* steps = steps_.data();
  const size_t sent = blocks - std::count(steps, steps + blocks, 0);
  std::uint8_t* room = grown_to(codes_, blocks * code_bytes_per_block(width));
  const std::uint8_t* codes = plane_coder_.decode(in, {room, sent * code_bytes_per_block(width)});

  codes += kernels.dequantise(width, steps, codes, whole, values.data());
  if (whole < blocks) {
    std::array<float, kQuantBlockSize> last{};
    kernels.dequantise(width, steps + whole, codes, 1, last.data());
    const std::span<float> rest = values.subspan(whole * kQuantBlockSize);
    std::copy_n(last.begin(), rest.size(), rest.begin());
  }
}

void Quantiser::encode_steps(size_t blocks, FrameWriter& out) {
  const size_t pairs = divide_up(blocks, 2);
  std::uint16_t* steps = steps_.data();
  std::uint8_t* exponents = grown_to(step_planes_, blocks + pairs);
  std::uint8_t* mantissas = exponents + blocks;
  steps[blocks] = 0;
  std::transform(steps, steps + blocks, exponents, exponent_of_step);
  for (size_t i = 0; i < pairs; ++i) {
    mantissas[i] = mantissa_of_step(steps[2 * i]) | mantissa_of_step(steps[2 * i + 1]) << 4;
  }
  plane_coder_.encode({exponents, blocks}, out);
  plane_coder_.encode({mantissas, pairs}, out);
}

void Quantiser::decode_steps(size_t blocks, FrameReader& in) {
  const size_t pairs = divide_up(blocks, 2);
  std::uint8_t* room = grown_to(step_planes_, blocks + pairs);
  const std::uint8_t* exponents = plane_coder_.decode(in, {room, blocks});
  const std::uint8_t* mantissas = plane_coder_.decode(in, {room + blocks, pairs});
  std::uint16_t* steps = grown_to(steps_, blocks + 1);
  for (size_t i = 0; i < blocks / 2; ++i) {
    steps[2 * i] = step_of(exponents[2 * i], mantissas[i] & 0x0F);
    steps[2 * i + 1] = step_of(exponents[2 * i + 1], mantissas[i] >> 4);
  }
  if (blocks % 2 != 0)
    steps[blocks - 1] = step_of(exponents[blocks - 1], mantissas[pairs - 1] & 0x0F);
}

void scale_residual(std::span<std::uint16_t> residual, float factor) {
  best_kernels().scale_bf16(residual.data(), residual.size(), factor);
}

}  // namespace shardwise::codec
