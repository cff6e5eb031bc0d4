// The coded form is the code's lengths, the size of each stream, and the streams. Each stream holds
// an equal share of the symbols.
#include "codec/huffman.hpp"

#include <numeric>

#include "codec/huffman_code.hpp"
#include "codec/kernels/kernels.hpp"

namespace shardwise::codec {
namespace {

constexpr size_t kFewestSymbols = 48;
constexpr size_t kSampledSymbols = 4096;
using StreamSize = std::uint16_t;
constexpr size_t kMostHeaderBytes =
    HuffmanCode::kMostWrittenBytes + kHuffmanStreams * sizeof(StreamSize);

Histogram count_all(std::span<const std::uint8_t> symbols) {
  Histogram counts{};
  for (const std::uint8_t symbol : symbols) ++counts[symbol];
  return counts;
}

Histogram count_sample(std::span<const std::uint8_t> symbols) {
  // Each place in a run has its own table, so that a common symbol does not wait for its counter.
  constexpr size_t kRun = 4;
  std::array<Histogram, kRun> counts{};
  // Odd, so that it does not fall on the same few columns of a matrix.
  const size_t stride = (symbols.size() / (kSampledSymbols / kRun) - 1) | 1;
  for (size_t start = 0; start + kRun <= symbols.size(); start += stride) {
    for (size_t i = 0; i < kRun; ++i) ++counts[i][symbols[start + i]];
  }
  for (size_t i = 1; i < kRun; ++i) {
    for (size_t symbol = 0; symbol < 256; ++symbol) counts[0][symbol] += counts[i][symbol];
  }
  return counts[0];
}

/// Whether two symbols are equal so seldom that the entropy is above 7.75 bits.
bool is_noise(const Histogram& counts, size_t total) {
  size_t equal_pairs = 0;
  for (const std::uint32_t count : counts) equal_pairs += static_cast<size_t>(count * (count - 1));
  return equal_pairs * 215 < total * (total - 1);
}

/// Makes sure that the symbols that a sample may have missed get a code.
void admit_unsampled(std::span<const std::uint8_t> symbols, Histogram& counts) {
  const auto [least, most] = best_kernels().nonzero_range(symbols.data(), symbols.size());
  for (size_t i = least; i <= most; ++i) counts[i] = std::max<std::uint16_t>(counts[i], 1);
  counts[0] = std::max<std::uint16_t>(counts[0], 1);
}

template <class T>
std::span<T> share_of_stream(std::span<T> symbols, size_t stream) {
  const size_t start = symbols.size() * stream / kHuffmanStreams;
  return symbols.subspan(start, symbols.size() * (stream + 1) / kHuffmanStreams - start);
}

}  // namespace

HuffmanCoder::HuffmanCoder(size_t most_symbols)
    : decoding_table_(std::make_unique<DecodingTable>()) {
  coded_.reserve(kMostHeaderBytes + room_for_codes(most_symbols));
}

bool HuffmanCoder::encode(std::span<const std::uint8_t> symbols, FrameWriter& out) {
  if (symbols.size() < kFewestSymbols) return false;
  const bool sampled = symbols.size() > 2 * kSampledSymbols;
  Histogram counts = sampled ? count_sample(symbols) : count_all(symbols);
  const size_t total = std::reduce(counts.begin(), counts.end(), 0U);
  if (is_noise(counts, total)) return false;
  if (sampled) admit_unsampled(symbols, counts);
  const HuffmanCode code = HuffmanCode::fitted_to(counts);
  EncodingTable table;
  table.mean_length = static_cast<float>(code.bits_for(counts)) / static_cast<float>(total);
  // A smaller saving is not worth the time.
  if (table.mean_length > 7.75F) return false;

  code.fill(table);
  std::uint8_t* coded = grown_to(coded_, kMostHeaderBytes + room_for_codes(symbols.size()));
  std::uint8_t* sizes = coded + code.write(coded);
  std::uint8_t* end = sizes + kHuffmanStreams * sizeof(StreamSize);
  for (size_t stream = 0; stream < kHuffmanStreams; ++stream) {
    const auto share = share_of_stream(symbols, stream);
    const size_t size = best_kernels().write_codes(table, share.data(), share.size(), end);
    if (size > UINT16_MAX) return false;
    store(static_cast<StreamSize>(size), sizes + stream * sizeof(StreamSize));
    end += size;
  }
  if (end >= coded + symbols.size()) return false;
  out.put({coded, end});
  return true;
}

void HuffmanCoder::decode(FrameReader& in, std::span<std::uint8_t> symbols) {
  DecodingTable& table = *decoding_table_;
  HuffmanCode::read(in).fill(table);
  HuffmanStreams streams{};
  std::array<size_t, kHuffmanStreams> ends{};
  size_t size = 0;
  for (size_t stream = 0; stream < kHuffmanStreams; ++stream) {
    const auto share = share_of_stream(symbols, stream);
    streams[stream] = {8 * size, share.data(), share.data() + share.size()};
    size += in.take_value<StreamSize>();
    ends[stream] = size;
  }
  best_kernels().read_codes(table, in.take(size).data(), size, streams);
  for (size_t stream = 0; stream < kHuffmanStreams; ++stream) {
    if (divide_up(streams[stream].bit, 8) != ends[stream]) {
      throw CorruptFrame("a Huffman stream does not end where it should");
    }
  }
}

}  // namespace shardwise::codec
