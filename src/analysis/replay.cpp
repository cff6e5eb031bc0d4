#include "analysis/replay.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/dependencies.hpp"
#include "analysis/link_rate.hpp"
#include "base/statistics.hpp"

namespace shardwise {
namespace {

/// A collective that filled the link takes the time of its bytes at `rate`, and of its hops. A
/// smaller one is all latency, unless the new link is slow enough to be filled by it.
void change_link(std::vector<TiedCollective>& collectives, double rate) {
  constexpr double kLongestSeconds = 1e5;
  for (TiedCollective& tied : collectives) {
    if (!tied.crosses()) continue;
    const CollectiveAnalysis& entry = *tied.entry;
    const double recorded = to_seconds(tied.service);
    const double sending = bytes_leaving_node(entry) / rate;
    double time = std::max(sending, recorded);
    if (const std::optional<LayerUse>& layer = entry.collective->layer) {
      // The rest of its time is coding, and the leg inside the node.
      time = std::max(sending, recorded + sending -
                                   ratio(bytes_leaving_node(entry), layer->link_bytes_per_second));
    } else if (entry.fills_the_link) {
      time = sending + std::min(usual_latency_seconds(entry), recorded);
    }
    tied.service = static_cast<Nanos>(std::min(time, kLongestSeconds) * 1e9);
  }
}

void scale_own_work(RankDependencies& dependencies, double factor) {
  const auto scale = [factor](Nanos& work) {
    work = static_cast<Nanos>(static_cast<double>(work) * factor);
  };
  scale(dependencies.own_work);
  for (TiedCollective& tied : dependencies.collectives) {
    scale(tied.ready);
    scale(tied.needed);
  }
}

class Replay {
 public:
  void add(RankDependencies dependencies, int steps) {
    Player& player = players_.emplace_back(Player{std::move(dependencies), steps});
    const std::vector<TiedCollective>& calls = player.recorded.collectives;
    player.ends.resize(calls.size());
    for (size_t i = 0; i < calls.size(); ++i) {
      player.cues.push_back({calls[i].ready, i, false});
      player.cues.push_back({calls[i].needed, i, true});
      const CollectiveAnalysis* const shared = calls[i].entry->first_member;
      ++meetings_[shared != nullptr ? shared : calls[i].entry].size;
    }
    // At one position, as recorded: a call that was issued before another ended did not wait for
    // it.
    std::stable_sort(player.cues.begin(), player.cues.end(), [&](const Cue& a, const Cue& b) {
      const auto order = [&](const Cue& cue) {
        const Collective& collective = *calls[cue.call].entry->collective;
        return std::pair(cue.position, cue.waits ? collective.span.end : collective.issued);
      };
      return order(a) < order(b);
    });
    // Ranks start as far apart as they were, which their first shared collective shows.
    const auto first =
        std::ranges::find_if(calls, [](auto& c) { return c.entry->first_member != nullptr; });
    if (first != calls.end()) player.start = player.delay = -(first->ready + first->entry->wait);
  }

  double run() {
    for (Player& player : players_) advance(player);
    while (!due_.empty()) {
      const auto [is_short, time, number, key] = due_.extract(due_.begin()).value();
      finish(meetings_[key]);
    }
    std::vector<double> steps;
    for (const Player& player : players_)
      steps.push_back(
          ratio(to_seconds(player.recorded.own_work + player.delay - player.start), player.steps));
    return mean(steps);
  }

 private:
  struct Cue {
    Nanos position = 0;
    size_t call = 0;
    bool waits = false;  ///< for the call's end; otherwise it issues the call
  };
  struct Player {
    RankDependencies recorded;
    int steps = 0;
    std::vector<Cue> cues;
    size_t next = 0;
    Nanos start = 0;
    Nanos delay = 0;  ///< its clock, less its position
    std::vector<std::optional<Nanos>> ends;
    std::map<int, Nanos> lane_free_from;
  };
  struct Meeting {
    size_t size = 0;  ///< members that have yet to be served
    Nanos last_arrival = 0;
    size_t number = 0;  ///< breaks ties the same way in every run
    std::vector<std::pair<Player*, size_t>> arrived;
  };
  /// Those that lack a member come last. One runs only if ranks disagree on the order of calls.
  using Due = std::tuple<bool, Nanos, size_t, const CollectiveAnalysis*>;

  void arrive(Player& player, size_t call, Nanos time) {
    const CollectiveAnalysis* key = player.recorded.collectives[call].entry;
    if (key->first_member != nullptr) key = key->first_member;
    Meeting& meeting = meetings_[key];
    due_.erase({true, meeting.last_arrival, meeting.number, key});
    meeting.last_arrival = meeting.arrived.empty() ? time : std::max(time, meeting.last_arrival);
    meeting.number = ++arrivals_;
    meeting.arrived.emplace_back(&player, call);
    due_.emplace(meeting.arrived.size() < meeting.size, meeting.last_arrival, meeting.number, key);
  }

  void advance(Player& player) {
    for (; player.next < player.cues.size(); ++player.next) {
      const Cue& cue = player.cues[player.next];
      if (!cue.waits) {
        arrive(player, cue.call, cue.position + player.delay);
      } else if (const std::optional<Nanos> end = player.ends[cue.call]) {
        player.delay = std::max(player.delay, *end - cue.position);
      } else {
        return;
      }
    }
  }

  void finish(Meeting& meeting) {
    const auto arrived = std::exchange(meeting.arrived, {});
    meeting.size -= arrived.size();
    for (const auto& [player, call] : arrived) {
      const TiedCollective& tied = player->recorded.collectives[call];
      Nanos& free =
          player->lane_free_from.try_emplace(tied.lane, meeting.last_arrival).first->second;
      player->ends[call] = free = std::max(free, meeting.last_arrival) + tied.service;
    }
    for (const auto& [player, call] : arrived) advance(*player);
  }

  std::vector<Player> players_;
  std::map<const CollectiveAnalysis*, Meeting> meetings_;
  std::set<Due> due_;
  size_t arrivals_ = 0;
};

}  // namespace

double replay(const Analysis& analysis, const WhatIf& what_if) {
  Replay replay;
  for (const RankAnalysis& rank : analysis.ranks) {
    if (std::ranges::count(what_if.mended_ranks, rank.timeline->rank.value_or(-1)) > 0) continue;
    RankDependencies dependencies = find_dependencies(rank);
    scale_own_work(dependencies, what_if.own_work_factor);
    if (what_if.delivered_rate) change_link(dependencies.collectives, *what_if.delivered_rate);
    replay.add(std::move(dependencies), rank.steady_steps);
  }
  return replay.run();
}

}  // namespace shardwise
