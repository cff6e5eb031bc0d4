#include "collective/frames.hpp"

#include <algorithm>
#include <cstring>

#include <fmt/format.h>

#include "codec/checksum.hpp"

namespace shardwise::collective {
namespace {

static_assert(std::has_unique_object_representations_v<FrameHeader>,
              "padding would be checksummed");

std::uint64_t check_of(const FrameHeader& header) {
  return codec::checksum(
      std::as_bytes(std::span(&header, 1)).first(offsetof(FrameHeader, header_check)));
}

Bytes seal(FrameHeader header, size_t payload_bytes, MutableBytes room) {
  header.payload_bytes = static_cast<std::uint32_t>(payload_bytes);
  header.header_check = check_of(header);
  std::memcpy(room.data(), &header, sizeof header);
  return room.first(sizeof header + payload_bytes);
}

std::string describe(const FrameAddress& address) {
  constexpr std::string_view kOperations[] = {"all-gather", "reduce-scatter", "all-reduce"};
  constexpr std::string_view kElements[] = {"bf16", "fp16", "fp32"};
  const auto name = [](const auto& names, auto value) {
    return static_cast<size_t>(value) < std::size(names) ? names[static_cast<size_t>(value)] : "?";
  };
  return fmt::format("{} with shards of {} {} values (exchange {}, piece {})",
                     name(kOperations, address.operation), address.shard_count,
                     name(kElements, address.element), address.exchange, address.piece);
}

void verify(const Frame& frame, Bytes decoded) {
  if (codec::checksum(decoded) != frame.header.values_check)
    throw BadFrame(frame.node, "a checksum does not match what was decoded");
}

}  // namespace

size_t frame_room(Element element, size_t count) {
  return sizeof(FrameHeader) + codec::max_encoded_size(element, count);
}

Frame open_frame(int node, Bytes received, const FrameAddress& expected) {
  Frame frame{node};
  FrameHeader& header = frame.header;
  if (received.size() >= sizeof header) std::memcpy(&header, received.data(), sizeof header);
  if (received.size() < sizeof header || header.header_check != check_of(header))
    throw BadFrame(node, "a checksum does not match its frame's header");
  if (header.address != expected) {
    throw BadFrame(node,
                   fmt::format("the ranks make different calls: it sent an {}, and this is an {}",
                               describe(header.address), describe(expected)));
  }
  if (header.payload_bytes > received.size() - sizeof header)
    throw BadFrame(node, "a frame is longer than any can be");
  frame.payload = received.subspan(sizeof header, header.payload_bytes);
  return frame;
}

Bytes FrameCoder::write(const FrameAddress& address, Slots slots, Bytes values, Bytes base,
                        bool compresses, MutableBytes room) {
  FrameHeader header{.address = address, .slots = slots, .values_check = codec::checksum(values)};
  const MutableBytes payload = room.subspan(sizeof header);
  size_t size = 0;
  if (!base.empty() && std::memcmp(values.data(), base.data(), values.size()) == 0) {
    header.coding = Coding::kUnchanged;
  } else if (!compresses) {
    size = values.size();
    std::copy(values.begin(), values.end(), payload.begin());
  } else if (base.empty()) {
    header.coding = Coding::kEntropy;
    size = lossless_.encode(address.element, values, payload);
  } else {
    header.coding = Coding::kDelta;
    size = lossless_.encode_delta(address.element, values, base, payload);
  }
  return seal(header, size, room);
}

void FrameCoder::read(const Frame& frame, Bytes base, MutableBytes values) {
  const Coding coding = frame.header.coding;
  const Element element = frame.header.address.element;
  const bool has_base = base.size() == values.size();
  try {
    if (coding == Coding::kRaw && frame.payload.size() == values.size()) {
      std::copy(frame.payload.begin(), frame.payload.end(), values.begin());
    } else if (coding == Coding::kEntropy) {
      lossless_.decode(element, frame.payload, values);
    } else if (coding == Coding::kUnchanged && has_base) {
      if (base.data() != values.data()) std::copy(base.begin(), base.end(), values.begin());
    } else if (coding == Coding::kDelta && has_base) {
      lossless_.decode_delta(element, frame.payload, base, values);
    } else {
      throw codec::CorruptFrame("its coding does not fit this collective");
    }
  } catch (const codec::CorruptFrame& error) {
    throw BadFrame(frame.node, fmt::format("a frame cannot be decoded: {}", error.what()));
  }
  verify(frame, values);
}

std::optional<Bytes> FrameCoder::write_quantised(const FrameAddress& address, codec::Width width,
                                                 std::span<const float> values,
                                                 std::span<std::uint16_t> residual,
                                                 MutableBytes room) {
  const MutableBytes payload = room.subspan(sizeof(FrameHeader));
  const std::optional<size_t> size = quantiser_.quantise(width, values, residual, payload);
  if (!size) return {};
  // The sender never has the decoded values, so this checksum is of their codes.
  return seal({.address = address,
               .coding = kQuantisedCodings.at(static_cast<size_t>(width)),
               .values_check = codec::checksum(payload.first(*size))},
              *size, room);
}

void FrameCoder::read_quantised(const Frame& frame, std::span<float> values) {
  verify(frame, frame.payload);
  const auto width = static_cast<codec::Width>(
      std::ranges::find(kQuantisedCodings, frame.header.coding) - kQuantisedCodings.begin());
  try {
    quantiser_.dequantise(width, frame.payload, values);
  } catch (const codec::CorruptFrame& error) {
    throw BadFrame(frame.node, fmt::format("a frame cannot be decoded: {}", error.what()));
  }
}

}  // namespace shardwise::collective
