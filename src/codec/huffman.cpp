#include "codec/huffman.hpp"

#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>

namespace shardwise::codec {

HuffmanCoder::HuffmanCoder()
    : encoder_(ZSTD_createCCtx(), ZSTD_freeCCtx), decoder_(ZSTD_createDCtx(), ZSTD_freeDCtx) {
  ZSTD_CCtx_setParameter(encoder_.get(), ZSTD_c_compressionLevel, 1);
  ZSTD_CCtx_setParameter(encoder_.get(), ZSTD_c_hashLog, ZSTD_HASHLOG_MIN);
}

bool HuffmanCoder::encode(std::span<const std::uint8_t> symbols, FrameWriter& out) {
  if (symbols.size() < 64) return false;
  const size_t room = ZSTD_compressBound(symbols.size());
  // With no matches, zstd runs only its Huffman stage.
  const ZSTD_Sequence none{};
  ZSTD_CCtx_reset(encoder_.get(), ZSTD_reset_session_only);
  const size_t size = ZSTD_compressSequences(encoder_.get(), grown_to(coded_, room), room, &none, 0,
                                             symbols.data(), symbols.size());
  if (ZSTD_isError(size) || size + sizeof(std::uint32_t) >= symbols.size()) return false;
  out.put_value(static_cast<std::uint32_t>(size));
  out.put({coded_.data(), size});
  return true;
}

void HuffmanCoder::decode(FrameReader& in, std::span<std::uint8_t> symbols) {
  const auto coded = in.take(in.take_value<std::uint32_t>());
  if (ZSTD_decompressDCtx(decoder_.get(), symbols.data(), symbols.size(), coded.data(),
                          coded.size()) != symbols.size()) {
    throw CorruptFrame("a Huffman stream is damaged");
  }
}

}  // namespace shardwise::codec
