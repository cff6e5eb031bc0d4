#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>

namespace shardwise {

/// Recorded time is integer nanoseconds: a double cannot hold Unix time to that precision.
using Nanos = std::int64_t;

inline constexpr Nanos kMicrosecond = 1000;
inline constexpr Nanos kMillisecond = 1000 * kMicrosecond;

constexpr double to_seconds(Nanos time) { return static_cast<double>(time) / 1e9; }
constexpr double to_microseconds(Nanos time) { return static_cast<double>(time) / 1e3; }

/// The half-open range [start, end).
struct Interval {
  Nanos start = 0;
  Nanos end = 0;

  constexpr Nanos length() const { return end > start ? end - start : 0; }
  constexpr bool contains(Nanos time) const { return start <= time && time < end; }
  constexpr bool contains(Interval other) const { return start <= other.start && other.end <= end; }
  constexpr Interval clipped_to(Interval other) const {
    return {std::max(start, other.start), std::min(end, other.end)};
  }
  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the generated comparison with 0
  auto operator<=>(const Interval&) const = default;
};

}  // namespace shardwise
