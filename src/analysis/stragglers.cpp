#include "analysis/stragglers.hpp"

#include <map>
#include <set>

#include "base/statistics.hpp"

namespace shardwise {
namespace {

constexpr Part kOwnParts[] = {Part::kCompute, Part::kInput, Part::kCopy, Part::kHostGap};

struct RankStep {
  int rank = 0;
  const StepAnalysis* step = nullptr;
  bool is_late = false;

  double own_work() const {
    Nanos total = 0;
    for (const Part part : kOwnParts) total += step->parts[part];
    return to_seconds(total);
  }
};
using StepTable = std::map<StepKey, std::vector<RankStep>>;

/// Marks the ranks that are late in one step, and returns what that cost the others.
double mark_late_ranks(std::vector<RankStep>& ranks) {
  std::vector<double> own;
  for (const RankStep& rank : ranks) own.push_back(rank.own_work());
  std::sort(own.begin(), own.end());
  // The lower quartile, because half of the ranks are late when one of two nodes is slow.
  const double usual = own[(own.size() - 1) / 4];
  const double excess = own.back() - usual;
  const auto is_late = [&](const RankStep& rank) { return rank.own_work() - usual >= excess / 2; };

  std::vector<double> waits;
  double all_excess = 0;
  for (const RankStep& rank : ranks) {
    if (is_late(rank)) {
      all_excess += rank.own_work() - usual;
    } else {
      waits.push_back(to_seconds(rank.step->parts[Part::kPeerWait]));
    }
  }
  const double waiting = mean(waits);
  const double noticeable = 0.05 * to_seconds(ranks.front().step->step->span.length());
  if (std::min(waiting, excess) <= noticeable || excess < 0.4 * waiting) return 0;
  for (RankStep& rank : ranks) rank.is_late = is_late(rank);
  return std::min(waiting, all_excess);  // Late ranks that take turns add up.
}

double blamed_share(const Analysis& analysis, const StepTable& table) {
  std::set<std::pair<StepKey, int>> late;
  for (const auto& [key, ranks] : table) {
    for (const RankStep& rank : ranks) {
      if (rank.is_late) late.insert({{key, rank.rank}, {key, -1}});
    }
  }
  Nanos waited = 0;
  Nanos blamed = 0;
  for (const RankAnalysis& rank : analysis.ranks) {
    for (const CollectiveAnalysis& entry : rank.collectives) {
      if (!rank.is_steady(entry)) continue;
      const StepKey key = rank.steps[static_cast<size_t>(entry.collective->step)].key;
      if (!late.contains({key, -1})) continue;
      waited += entry.exposed_wait;
      blamed += late.contains({key, entry.last_rank}) ? entry.exposed_wait : 0;
    }
  }
  return ratio(blamed, waited);
}

/// Compares the named ranks with the punctual ones, over the steps in which the former were late.
void describe_difference(const StepTable& table, Stragglers& found) {
  const auto is_named = [&](const RankStep& rank) {
    return rank.is_late && std::binary_search(found.ranks.begin(), found.ranks.end(), rank.rank);
  };
  std::vector<const StepAnalysis*> late;
  std::vector<const StepAnalysis*> others;
  for (const auto& [key, ranks] : table) {
    if (std::none_of(ranks.begin(), ranks.end(), is_named)) continue;
    ++found.late_steps;
    for (const RankStep& rank : ranks) {
      if (is_named(rank)) late.push_back(rank.step);
      if (!rank.is_late) others.push_back(rank.step);
    }
  }
  std::map<std::string_view, double> extra_idle;
  const auto average = [&](const auto& steps, PartSeconds& parts, double& kernels, double sign) {
    const double weight = ratio(1.0, steps.size());
    for (const StepAnalysis* step : steps) {
      for (const Part part : all_of_enum<Part>())
        parts[part] += weight * to_seconds(step->parts[part]);
      kernels += weight * static_cast<double>(step->step->kernels);
      for (const NamedTime& activity : step->step->idle_activities) {
        extra_idle[activity.name] += sign * weight * static_cast<double>(activity.time);
      }
    }
  };
  average(late, found.late, found.late_kernels, 1);
  average(others, found.others, found.other_kernels, -1);

  const auto excess = [&](Part part) { return found.late[part] - found.others[part]; };
  found.main_excess = *std::max_element(std::begin(kOwnParts), std::end(kOwnParts),
                                        [&](Part a, Part b) { return excess(a) < excess(b); });
  for (const auto& [name, time] : extra_idle) {
    if (time > static_cast<double>(found.main_activity.value_or(NamedTime{}).time)) {
      found.main_activity = NamedTime{std::string(name), static_cast<Nanos>(time)};
    }
  }
}

}  // namespace

std::optional<Stragglers> find_stragglers(const Analysis& analysis) {
  StepTable table;
  for (const RankAnalysis& rank : analysis.ranks) {
    for (const StepAnalysis& step : rank.steps) {
      if (rank.timeline->rank && !step.is_warm_up) {
        table[step.key].push_back({*rank.timeline->rank, &step});
      }
    }
  }
  std::erase_if(table, [](const auto& entry) { return entry.second.size() < 2; });

  Stragglers found{.steps = static_cast<int>(table.size())};
  std::map<int, double> cost_when_late;
  double total_cost = 0;
  int delayed_steps = 0;
  for (auto& [key, ranks] : table) {
    const double cost = mark_late_ranks(ranks);
    total_cost += cost;
    delayed_steps += cost > 0 ? 1 : 0;
    for (const RankStep& rank : ranks) {
      if (rank.is_late) cost_when_late[rank.rank] += cost;
    }
  }
  if (delayed_steps == 0) return {};
  found.seconds_lost = total_cost / found.steps;

  // Weighing by cost keeps small hiccups of other ranks from hiding one large, recurring delay.
  constexpr double kMostOfTheCost = 0.75;
  for (const auto& [rank, cost] : cost_when_late) {
    if (cost >= kMostOfTheCost * total_cost) found.ranks.push_back(rank);
  }
  found.always_the_same = !found.ranks.empty();
  if (!found.always_the_same) {
    for (const auto& [rank, cost] : cost_when_late) found.ranks.push_back(rank);
  }
  found.blamed_share = blamed_share(analysis, table);
  describe_difference(table, found);
  return found;
}

}  // namespace shardwise
