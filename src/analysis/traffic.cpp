#include "analysis/traffic.hpp"

#include <map>
#include <set>
#include <tuple>

#include "base/statistics.hpp"

namespace shardwise {
namespace {

void add(Traffic& traffic, const CollectiveAnalysis& entry, double weight) {
  const auto seconds = [&](Nanos time) { return weight * to_seconds(time); };
  traffic.count += weight;
  traffic.bytes += weight * entry.collective->bytes();
  traffic.run += seconds(entry.run().length());
  traffic.wait += seconds(entry.wait);
  (entry.match == Match::kAllRanks ? traffic.exposed_transfer : traffic.exposed_unsplit) +=
      seconds(entry.exposed_run);
  traffic.exposed_wait += seconds(entry.exposed_wait);
  traffic.hidden += seconds(entry.hidden_run);
}

Traffic divided(Traffic traffic, size_t divisor) {
  for (double* value :
       {&traffic.count, &traffic.bytes, &traffic.run, &traffic.wait, &traffic.exposed_transfer,
        &traffic.exposed_unsplit, &traffic.exposed_wait, &traffic.hidden}) {
    *value = ratio(*value, divisor);
  }
  return traffic;
}

struct RowTotals {
  CollectiveRow row;
  std::set<const RankAnalysis*> members;
  double sized_bytes = 0;
  double sized_seconds = 0;

  void include(const RankAnalysis& rank, const CollectiveAnalysis& entry) {
    const Collective& collective = *entry.collective;
    if (members.empty()) {
      row = {collective.group,   entry.group_size, collective.op,
             collective.wire_op, collective.dtype, entry.placement.crossing};
    }
    members.insert(&rank);
    add(row.traffic, entry, 1.0 / rank.steady_steps);
    row.is_fully_matched &= entry.match == Match::kAllRanks;
    row.has_all_sizes &= collective.bytes() > 0;
    sized_bytes += collective.bytes();
    if (collective.bytes() > 0) sized_seconds += to_seconds(entry.run().length());
  }

  CollectiveRow finish() {
    row.traffic = divided(row.traffic, members.size());
    if (sized_seconds > 0) row.algorithm_bandwidth = sized_bytes / sized_seconds;
    if (sized_seconds > 0 && row.group_size > 0) {
      row.bus_bandwidth = sized_bytes / sized_seconds * ring_traffic_factor(row.op, row.group_size);
    }
    return row;
  }
};

}  // namespace

Traffic sum_traffic(const Analysis& analysis, const CollectiveFilter& filter) {
  Traffic traffic;
  for (const RankAnalysis& rank : analysis.ranks) {
    for (const CollectiveAnalysis& entry : rank.collectives) {
      if (rank.is_steady(entry) && filter(entry)) add(traffic, entry, 1.0 / rank.steady_steps);
    }
  }
  return divided(traffic, analysis.ranks.size());
}

std::vector<CollectiveRow> tabulate_collectives(const Analysis& analysis) {
  // A group's name and first member tell it from the groups that other ranks know by that name.
  std::map<std::tuple<std::string_view, int, int, CollectiveOp, Dtype>, RowTotals> totals;
  for (const RankAnalysis& rank : analysis.ranks) {
    for (const CollectiveAnalysis& entry : rank.collectives) {
      if (!rank.is_steady(entry)) continue;
      const Collective& collective = *entry.collective;
      const ProcessGroup* const group = collective.group.get();
      const std::string_view name = group != nullptr ? std::string_view(group->name) : "";
      const int first = group != nullptr && !group->ranks.empty() ? group->ranks.front() : -1;
      totals[{name, first, entry.group_size, collective.op, collective.dtype}].include(rank, entry);
    }
  }
  std::vector<CollectiveRow> rows;
  rows.reserve(totals.size());
  for (auto& [key, total] : totals) rows.push_back(total.finish());
  const auto cost = [](const CollectiveRow& row) {
    return row.traffic.exposed_run() + row.traffic.exposed_wait;
  };
  std::stable_sort(rows.begin(), rows.end(), [&](auto& a, auto& b) { return cost(a) > cost(b); });
  return rows;
}

}  // namespace shardwise
