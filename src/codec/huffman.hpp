#pragma once

#include <memory>

#include "codec/frame.hpp"

struct ZSTD_CCtx_s;
struct ZSTD_DCtx_s;

namespace shardwise::codec {

/// Order-0 Huffman coding of bytes.
class HuffmanCoder {
 public:
  HuffmanCoder();

  /// Appends fewer bytes than `symbols` has, or returns false where coding does not pay.
  bool encode(std::span<const std::uint8_t> symbols, FrameWriter& out);
  void decode(FrameReader& in, std::span<std::uint8_t> symbols);

 private:
  std::shared_ptr<ZSTD_CCtx_s> encoder_;
  std::shared_ptr<ZSTD_DCtx_s> decoder_;
  std::vector<std::uint8_t> coded_;
};

}  // namespace shardwise::codec
