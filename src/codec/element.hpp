#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <stdexcept>

namespace shardwise::codec {

enum class Element : std::uint8_t { kBf16, kFp16, kFp32 };

constexpr size_t size_of(Element element) { return element == Element::kFp32 ? 4 : 2; }

/// Bytes that hold values are aligned to the size of one. Encoded bytes need no alignment.
using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;

/// Encoded bytes that no encoder wrote. Damage may also go unnoticed and give wrong values.
class CorruptFrame : public std::runtime_error {
 public:
  using runtime_error::runtime_error;
};

/// Throws std::invalid_argument where `values` ends inside an element.
inline size_t count_of(Element element, Bytes values) {
  if (values.size() % size_of(element) != 0) {
    throw std::invalid_argument("a buffer does not hold a whole number of elements");
  }
  return values.size() / size_of(element);
}

}  // namespace shardwise::codec
