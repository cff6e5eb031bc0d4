// An input is one byte that picks the codec, two that give the count, and then the frame.
#include <cstdlib>
#include <vector>

#include "codec/lossless.hpp"
#include "codec/quantise.hpp"
#include "fuzz/targets.hpp"

namespace shardwise::codec {
namespace {

LosslessCoder coder;
Quantiser quantiser;

/// Also takes the input as values. Its frame, once damaged, gets further than noise does.
void round_trip_and_damage(Element element, Bytes input, size_t damage_at) {
  const size_t count = input.size() / size_of(element);
  const std::vector<std::byte> values(input.data(), input.data() + count * size_of(element));
  std::vector<std::byte> frame(max_encoded_size(element, count));
  frame.resize(coder.encode(element, values, frame));
  frame.shrink_to_fit();
  std::vector<std::byte> decoded(values.size());
  try {
    coder.decode(element, frame, decoded);
  } catch (const CorruptFrame&) {
    std::abort();
  }
  if (decoded != values) std::abort();
  if (frame.empty()) return;
  frame[damage_at % frame.size()] ^= input[0];
  coder.decode(element, frame, decoded);
}

void run(FrameReader& input, Bytes frame) {
  const auto choice = input.take_value<std::uint8_t>();
  const size_t count = input.take_value<std::uint16_t>();
  const auto element = static_cast<Element>(choice / 4 % 3);
  if (choice % 4 == 0) return round_trip_and_damage(element, frame, count);
  if (choice % 4 == 1) {
    std::vector<float> values(count);
    return quantiser.dequantise(static_cast<Width>(choice / 4 % 2), frame, values);
  }
  std::vector<std::byte> values(count * size_of(element));
  if (choice % 4 == 2) return coder.decode(element, frame, values);
  coder.decode_delta(element, frame, values, values);
}

}  // namespace
}  // namespace shardwise::codec

void shardwise::fuzz::decode_frame(std::string_view input) {
  using namespace shardwise::codec;
  constexpr size_t kHeaderSize = 3;
  if (input.size() < kHeaderSize) return;
  const Bytes bytes = std::as_bytes(std::span(input.data(), input.size()));
  FrameReader header(bytes);
  try {
    run(header, bytes.subspan(kHeaderSize));
  } catch (const CorruptFrame&) {
    return;
  }
}
