#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

namespace shardwise {

/// The value `fraction` of the way through the sorted values, interpolated; zero for none.
template <typename Number>
Number quantile(std::vector<Number> values, double fraction) {
  if (values.empty()) return {};
  std::sort(values.begin(), values.end());
  const double position = fraction * static_cast<double>(values.size() - 1);
  const auto below = static_cast<size_t>(position);
  const size_t above = std::min(below + 1, values.size() - 1);
  const auto gap = static_cast<double>(values[above] - values[below]);
  return values[below] + static_cast<Number>(gap * (position - static_cast<double>(below)));
}

template <typename Number>
Number median(std::vector<Number> values) {
  return quantile(std::move(values), 0.5);
}

/// part / whole, and zero where there is no whole.
template <typename Part, typename Whole>
double ratio(Part part, Whole whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0.0;
}

inline double mean(const std::vector<double>& values) {
  return ratio(std::accumulate(values.begin(), values.end(), 0.0), values.size());
}

}  // namespace shardwise
