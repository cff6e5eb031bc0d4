#include "analysis/clocks.hpp"

#include <map>

#include "base/statistics.hpp"

namespace shardwise {

std::vector<std::optional<Nanos>> clock_offsets(const Analysis& analysis) {
  std::vector<std::optional<Nanos>> offsets;
  // When each matched collective ended on the first rank's clock, by its first member.
  std::map<const CollectiveAnalysis*, Nanos> ends;
  for (const RankAnalysis& rank : analysis.ranks) {
    std::vector<Nanos> gaps;
    for (const CollectiveAnalysis& entry : rank.collectives) {
      if (const auto known = ends.find(entry.first_member); known != ends.end())
        gaps.push_back(entry.collective->span.end - known->second);
    }
    const bool is_known = offsets.empty() || !gaps.empty();
    const Nanos offset = median(gaps);
    offsets.push_back(is_known ? std::optional(offset) : std::nullopt);
    for (const CollectiveAnalysis& entry : rank.collectives) {
      if (is_known && entry.first_member != nullptr)
        ends.try_emplace(entry.first_member, entry.collective->span.end - offset);
    }
  }
  return offsets;
}

}  // namespace shardwise
