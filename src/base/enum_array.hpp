#pragma once

#include <array>
#include <cstddef>

namespace shardwise {

/// One value for each member of an enum that ends in `kCount`.
template <typename Enum, typename Value>
struct EnumArray {
  std::array<Value, static_cast<size_t>(Enum::kCount)> values{};

  constexpr Value& operator[](Enum key) { return values[static_cast<size_t>(key)]; }
  constexpr const Value& operator[](Enum key) const { return values[static_cast<size_t>(key)]; }

  constexpr Value sum() const {
    Value total{};
    for (const Value& value : values) total += value;
    return total;
  }
  constexpr EnumArray& operator+=(const EnumArray& other) {
    for (size_t i = 0; i < values.size(); ++i) values[i] += other.values[i];
    return *this;
  }
};

template <typename Enum>
constexpr auto all_of_enum() {
  std::array<Enum, static_cast<size_t>(Enum::kCount)> members{};
  for (size_t i = 0; i < members.size(); ++i) members[i] = static_cast<Enum>(i);
  return members;
}

}  // namespace shardwise
