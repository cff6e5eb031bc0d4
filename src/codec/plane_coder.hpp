#pragma once

#include <array>

#include "codec/frame.hpp"
#include "codec/huffman.hpp"

namespace shardwise::codec {

/// Codes a plane: bytes that are alike, such as the exponents of many values. It sends them raw,
/// as one repeated byte, Huffman-coded, or as a bitmap and the nonzero bytes, which are planes too.
class PlaneCoder {
 public:
  /// Large enough to repay building Huffman tables, and small enough to stay in the L2 cache.
  static constexpr size_t kLargestPlane = size_t{1} << 17;

  /// Reserves all its scratch, since the data decides which parts are needed.
  PlaneCoder();

  /// Appends at most one byte more than the plane has.
  void encode(std::span<const std::uint8_t> plane, FrameWriter& out);
  /// Returns the plane, whose size is that of `room`. It lies in `room`, or in the frame itself.
  const std::uint8_t* decode(FrameReader& in, std::span<std::uint8_t> room);

 private:
  /// How many times a bitmap may itself be sent as a bitmap. Each divides its floor by eight.
  static constexpr size_t kMostBitmaps = 3;

  struct Sparse {
    std::vector<std::uint8_t> bitmap;
    std::vector<std::uint8_t> nonzero;
  };

  void encode_at(size_t depth, std::span<const std::uint8_t> plane, FrameWriter& out);
  bool encode_sparse(size_t depth, std::span<const std::uint8_t> plane, FrameWriter& out);
  void encode_dense(std::span<const std::uint8_t> plane, FrameWriter& out);
  const std::uint8_t* decode_at(size_t depth, FrameReader& in, std::span<std::uint8_t> room);
  void decode_sparse(size_t depth, FrameReader& in, std::span<std::uint8_t> plane);

  HuffmanCoder huffman_;
  std::array<Sparse, kMostBitmaps> sparse_;
};

}  // namespace shardwise::codec
