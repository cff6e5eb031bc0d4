#include "analysis/link_rate.hpp"

#include <limits>

#include "base/statistics.hpp"

namespace shardwise {
namespace {

double bytes_leaving_node(const CollectiveAnalysis& entry) {
  return entry.collective->bytes() * entry.placement.groups_per_node *
         ring_traffic_factor(entry.collective->wire_op, entry.group_size);
}

/// How many of the spans follow one another without overlapping.
int count_in_turn(std::vector<Interval> spans) {
  std::sort(spans.begin(), spans.end(), [](Interval a, Interval b) { return a.end < b.end; });
  int count = 0;
  Nanos free_from = std::numeric_limits<Nanos>::min();
  for (const Interval span : spans) {
    if (span.start < free_from) continue;
    free_from = span.end;
    ++count;
  }
  return count;
}

}  // namespace

bool fills_the_link(const CollectiveAnalysis& entry) {
  const Collective& collective = *entry.collective;
  constexpr double kSmallestShare = 64e3;
  const double smallest = collective.over_gloo ? 256e3 : 4e6;
  return is_symmetric(collective.op) && entry.group_size > 1 && entry.run().length() > 0 &&
         collective.bytes() >= std::max(smallest, kSmallestShare * entry.group_size);
}

std::optional<LinkRate> measure_link(const Analysis& analysis, const CollectiveFilter& filter) {
  std::vector<double> rank_rates;
  std::vector<double> single_rates;
  std::vector<double> bytes_per_step;
  std::vector<double> in_turn_per_step;
  double all_seconds = 0;
  double matched_seconds = 0;
  for (const RankAnalysis& rank : analysis.ranks) {
    std::vector<Interval> runs;
    double bytes = 0;
    for (const CollectiveAnalysis& entry : rank.collectives) {
      if (!rank.is_steady(entry) || !fills_the_link(entry) || !filter(entry)) continue;
      const double seconds = to_seconds(entry.run().length());
      runs.push_back(entry.run());
      bytes += bytes_leaving_node(entry);
      single_rates.push_back(bytes_leaving_node(entry) / seconds);
      all_seconds += seconds;
      matched_seconds += entry.match == Match::kAllRanks ? seconds : 0;
    }
    if (runs.empty()) continue;
    // Collectives that run at once share the link, so the time is their union.
    rank_rates.push_back(bytes / to_seconds(IntervalSet(runs).length()));
    bytes_per_step.push_back(bytes / rank.steady_steps);
    in_turn_per_step.push_back(ratio(count_in_turn(runs), rank.steady_steps));
  }
  if (rank_rates.empty()) return {};

  // The link is busy until a node's last rank has its data, so the slower ranks time it best.
  LinkRate link{.typical = quantile(rank_rates, 0.25),
                .best = quantile(single_rates, 0.9),
                .bytes_per_step = median(bytes_per_step),
                .is_measured = matched_seconds >= 0.8 * all_seconds};
  link.busy_seconds_per_step = link.bytes_per_step / link.typical;
  constexpr double kFewestInTurn = 3;
  link.is_steady = median(in_turn_per_step) >= kFewestInTurn && link.best <= 2 * link.typical;
  return link;
}

std::optional<LinkRate> measure_link_between_nodes(const Analysis& analysis) {
  return measure_link(analysis, [](auto& entry) { return is_across(entry.placement.crossing); });
}

}  // namespace shardwise
