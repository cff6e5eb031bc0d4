#pragma once

#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "analysis/rank_analysis.hpp"

namespace shardwise {

/// Tests whether ranks were recorded in one run. If so, one offset between two ranks' clocks makes
/// all of their shared collectives overlap, however wrong the clocks are.
class Lockstep {
 public:
  /// One collective that no member can leave before all have entered, as two ranks saw it.
  void add(const Timeline& one, Interval on_one, const Timeline& other, Interval on_other);
  /// A member of a group in which no collective of a step could be paired.
  void add_unpaired(const Timeline& member) { unpaired_.insert(member.rank.value_or(0)); }
  /// Two ranks that did not run together, if there are any. Ranks that share no collective are
  /// judged by their clocks alone.
  std::optional<std::pair<int, int>> find_strangers(const std::vector<RankAnalysis>& ranks) const;

 private:
  struct Pair {
    bool shares_a_host = false;
    std::vector<std::pair<Interval, Interval>> spans;

    double agreement() const;
    bool ran_together() const;
  };
  std::map<std::pair<int, int>, Pair> pairs_;
  std::set<int> unpaired_;
};

}  // namespace shardwise
