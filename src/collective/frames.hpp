#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "codec/lossless.hpp"
#include "codec/quantise.hpp"
#include "collective/transport.hpp"

namespace shardwise::collective {

enum class Operation : std::uint8_t { kAllGather, kReduceScatter, kAllReduce };
enum class Coding : std::uint8_t { kRaw, kEntropy, kUnchanged, kDelta, kInt8, kInt4 };

/// In the order of `codec::Width`.
inline constexpr std::array kQuantisedCodings{Coding::kInt8, Coding::kInt4};

inline constexpr std::int32_t kNoSlot = -1;

/// Which piece of which collective a frame holds. Both ends know it, so they can check each other.
struct FrameAddress {
  std::uint64_t shard_count = 0;
  std::uint32_t exchange = 0;  ///< how many came before it on this rail
  std::uint32_t piece = 0;
  Operation operation = Operation::kAllGather;
  Element element = Element::kBf16;
  std::uint16_t unused = 0;
  std::uint32_t count = 0;

  bool operator==(const FrameAddress&) const = default;
};

/// The sender's choice of cached shards, which its receivers follow.
struct Slots {
  std::int32_t base = kNoSlot;   ///< what the frame is a difference from
  std::int32_t store = kNoSlot;  ///< where the result is kept

  bool operator==(const Slots&) const = default;
};

/// Frames pass only between ranks of one job, which run one release on one kind of CPU.
struct FrameHeader {
  FrameAddress address;
  Slots slots;
  std::uint32_t payload_bytes = 0;
  Coding coding = Coding::kRaw;
  std::array<std::uint8_t, 3> unused{};
  std::uint64_t values_check = 0;
  std::uint64_t header_check = 0;  ///< of all that stands before it
};

/// A received frame whose header is sound and is the one expected.
struct Frame {
  int node = 0;
  FrameHeader header;
  Bytes payload;

  bool is_quantised() const { return std::ranges::count(kQuantisedCodings, header.coding) > 0; }
};

size_t frame_room(Element element, size_t count);
/// Throws BadFrame.
Frame open_frame(int node, Bytes received, const FrameAddress& expected);

/// Turns pieces into frames and back, with a checksum of what the receiver must decode. Writers
/// return the part of `room` that they used, and readers throw BadFrame.
class FrameCoder {
 public:
  /// `base` is empty unless `slots.base` names one. Without `compresses`, a changed piece goes raw.
  Bytes write(const FrameAddress& address, Slots slots, Bytes values, Bytes base, bool compresses,
              MutableBytes room);
  /// `values` may be the memory of `base`.
  void read(const Frame& frame, Bytes base, MutableBytes values);

  /// Nothing where a value is not finite.
  std::optional<Bytes> write_quantised(const FrameAddress& address, codec::Width width,
                                       std::span<const float> values,
                                       std::span<std::uint16_t> residual, MutableBytes room);
  void read_quantised(const Frame& frame, std::span<float> values);

 private:
  codec::LosslessCoder lossless_;
  codec::Quantiser quantiser_;
};

}  // namespace shardwise::collective
