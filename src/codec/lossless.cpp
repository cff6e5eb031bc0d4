// A frame is a run of chunks. A chunk is the plane that says which of its groups are kept, and then
// one plane for each byte of the kept groups' words.
#include "codec/lossless.hpp"

#include "codec/kernels/kernels.hpp"

namespace shardwise::codec {
namespace {

constexpr size_t kValuesPerChunk = PlaneCoder::kLargestPlane;

/// The values after the last whole group, padded with zeros to make one.
struct PaddedGroup {
  PaddedGroup(const std::byte* values, size_t start, size_t end) {
    if (values) std::copy(values + start, values + end, bytes.begin());
  }
  alignas(float) std::array<std::byte, kGroupSize * sizeof(float)> bytes{};
};

const std::byte* advanced(const std::byte* base, size_t size) { return base ? base + size : base; }

}  // namespace

size_t max_encoded_size(Element element, size_t count) {
  // Every plane raw: a padded group and its flag, and in each chunk a byte for each plane's form.
  const size_t groups = divide_up(count, kGroupSize);
  return groups * (kGroupSize * size_of(element) + 1) +
         divide_up(count, kValuesPerChunk) * (size_of(element) + 1);
}

size_t LosslessCoder::encode(Element element, Bytes values, MutableBytes out) {
  return encode_frame(element, values, nullptr, out);
}

void LosslessCoder::decode(Element element, Bytes encoded, MutableBytes values) {
  decode_frame(element, encoded, nullptr, values);
}

size_t LosslessCoder::encode_delta(Element element, Bytes values, Bytes base, MutableBytes out) {
  require(base.size() == values.size(), "encode_delta: the base differs in size");
  return encode_frame(element, values, base.data(), out);
}

void LosslessCoder::decode_delta(Element element, Bytes encoded, Bytes base, MutableBytes values) {
  require(base.size() == values.size(), "decode_delta: the base differs in size");
  decode_frame(element, encoded, base.data(), values);
}

size_t LosslessCoder::encode_frame(Element element, Bytes values, const std::byte* base,
                                   MutableBytes out) {
  const size_t count = count_of(element, values);
  FrameWriter writer(out);
  for (size_t first = 0; first < count; first += kValuesPerChunk) {
    const size_t start = first * size_of(element);
    const size_t size = std::min(kValuesPerChunk, count - first) * size_of(element);
    encode_chunk(element, values.subspan(start, size), advanced(base, start), writer);
  }
  return writer.size();
}

void LosslessCoder::decode_frame(Element element, Bytes encoded, const std::byte* base,
                                 MutableBytes values) {
  const size_t count = count_of(element, values);
  FrameReader reader(encoded);
  for (size_t first = 0; first < count; first += kValuesPerChunk) {
    const size_t start = first * size_of(element);
    const size_t size = std::min(kValuesPerChunk, count - first) * size_of(element);
    decode_chunk(element, reader, advanced(base, start), values.subspan(start, size));
  }
  reader.expect_end();
}

std::array<std::uint8_t*, 4> LosslessCoder::room_for_planes(Element element, size_t groups) {
  // The extra groups keep the planes from sharing cache sets.
  const size_t stride = (groups + 5) * kGroupSize;
  std::uint8_t* room = grown_to(planes_, stride * size_of(element));
  std::array<std::uint8_t*, 4> planes{};
  for (size_t i = 0; i < size_of(element); ++i) planes[i] = room + i * stride;
  return planes;
}

void LosslessCoder::encode_chunk(Element element, Bytes values, const std::byte* base,
                                 FrameWriter& out) {
  const Kernels& kernels = best_kernels();
  const size_t group_bytes = kGroupSize * size_of(element);
  const size_t whole = values.size() / group_bytes;
  const size_t groups = divide_up(values.size(), group_bytes);
  const auto planes = room_for_planes(element, groups);
  std::uint8_t* kept = grown_to(kept_, groups);

  size_t written = kernels.split_planes(element, values.data(), base, whole, planes.data(), kept);
  if (whole < groups) {
    const PaddedGroup last(values.data(), whole * group_bytes, values.size());
    const PaddedGroup last_base(base, whole * group_bytes, values.size());
    auto ends = planes;
    for (size_t i = 0; i < size_of(element); ++i) ends[i] += written * kGroupSize;
    written +=
        kernels.split_planes(element, last.bytes.data(), base ? last_base.bytes.data() : nullptr, 1,
                             ends.data(), kept + whole);
  }
  plane_coder_.encode({kept, groups}, out);
  for (size_t i = 0; i < size_of(element); ++i) {
    plane_coder_.encode({planes[i], written * kGroupSize}, out);
  }
}

void LosslessCoder::decode_chunk(Element element, FrameReader& in, const std::byte* base,
                                 MutableBytes values) {
  const Kernels& kernels = best_kernels();
  const size_t group_bytes = kGroupSize * size_of(element);
  const size_t whole = values.size() / group_bytes;
  const size_t groups = divide_up(values.size(), group_bytes);
  const auto room = room_for_planes(element, groups);

  const std::uint8_t* kept = plane_coder_.decode(in, {grown_to(kept_, groups), groups});
  const size_t plane_size = (groups - std::count(kept, kept + groups, 0)) * kGroupSize;
  std::array<const std::uint8_t*, 4> planes{};
  for (size_t i = 0; i < size_of(element); ++i) {
    planes[i] = plane_coder_.decode(in, {room[i], plane_size});
  }
  kernels.join_planes(element, planes.data(), kept, base, whole, values.data());
  if (whole < groups) {
    if (kept[whole] != 0) {
      for (size_t i = 0; i < size_of(element); ++i) planes[i] += plane_size - kGroupSize;
    }
    PaddedGroup last(base, whole * group_bytes, values.size());
    kernels.join_planes(element, planes.data(), kept + whole, base ? last.bytes.data() : nullptr, 1,
                        last.bytes.data());
    const MutableBytes rest = values.subspan(whole * group_bytes);
    std::copy_n(last.bytes.begin(), rest.size(), rest.begin());
  }
}

}  // namespace shardwise::codec
