#include "analysis/lockstep.hpp"

#include <cstdlib>

#include "base/statistics.hpp"

namespace shardwise {
namespace {

/// More than synchronised clocks differ by, and less than it takes to start a job again.
constexpr Nanos kFarApart = 10'000 * kMillisecond;

}  // namespace

void Lockstep::add(const Timeline& one, Interval on_one, const Timeline& other, Interval on_other) {
  Pair& pair = pairs_[{one.rank.value_or(0), other.rank.value_or(0)}];
  pair.shares_a_host = !one.host.empty() && one.host == other.host;
  pair.spans.emplace_back(on_one, on_other);
}

// The largest share of the collectives that any one offset makes overlap.
double Lockstep::Pair::agreement() const {
  constexpr Nanos kClockError = 2 * kMillisecond;
  constexpr Nanos kNanosPerDrift = 10'000;  // Clocks drift apart by up to 100 parts in a million.
  const Nanos elapsed = std::abs(spans.back().first.end - spans.front().first.end);
  const Nanos slack = kClockError + elapsed / kNanosPerDrift;
  std::vector<std::pair<Nanos, int>> edges;
  for (const auto& [one, other] : spans) {
    edges.emplace_back(other.start - one.end - slack, 1);
    edges.emplace_back(other.end - one.start + slack, -1);
  }
  std::sort(edges.begin(), edges.end());
  int open = 0;
  int most = 0;
  for (const auto& [offset, change] : edges) most = std::max(most, open += change);
  return ratio(most, spans.size());
}

bool Lockstep::Pair::ran_together() const {
  constexpr double kLeastAgreement = 0.75;
  if (agreement() < kLeastAgreement) return false;
  std::vector<Nanos> lags;
  for (const auto& [one, other] : spans) lags.push_back(other.end - one.end);
  const Nanos usual = median(lags);
  if (std::abs(usual) < kFarApart) return true;
  // Clocks are seldom this far off, so it takes close agreement to believe that they are.
  const auto close = std::count_if(spans.begin(), spans.end(), [&](const auto& both) {
    const auto& [one, other] = both;
    const Nanos jitter = std::max(kMillisecond, std::min(one.length(), other.length()) / 10);
    return std::abs(other.end - one.end - usual) < jitter;
  });
  return !shares_a_host && close > 1 && 2 * close > std::ssize(spans);
}

std::optional<std::pair<int, int>> Lockstep::find_strangers(
    const std::vector<RankAnalysis>& ranks) const {
  for (const auto& [both, pair] : pairs_) {
    if (!pair.ran_together()) return both;
  }
  const Timeline& first = *ranks.front().timeline;
  if (!first.rank) return {};
  std::set<int> linked{*first.rank};
  for (size_t known = 0; known < linked.size();) {
    known = linked.size();
    for (const auto& [both, pair] : pairs_) {
      if (linked.contains(both.first) || linked.contains(both.second)) {
        linked.insert({both.first, both.second});
      }
    }
  }
  for (const RankAnalysis& rank : ranks) {
    const Timeline& other = *rank.timeline;
    const Interval common = first.span.clipped_to(other.span);
    if (!other.rank || linked.contains(*other.rank)) continue;
    if (common.start - common.end > (unpaired_.contains(*other.rank) ? 0 : kFarApart)) {
      return std::pair(*first.rank, *other.rank);
    }
  }
  return {};
}

}  // namespace shardwise
