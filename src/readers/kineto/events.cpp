#include "readers/kineto/events.hpp"

#include <algorithm>
#include <unordered_map>
#include <utility>

namespace shardwise::kineto {
namespace {

template <typename Item>
void drain(std::deque<Item>& from, std::deque<Item>& to) {
  if (to.empty()) to.swap(from);
  for (; !from.empty(); from.pop_front()) to.push_back(from.front());
}

}  // namespace

void RankEvents::absorb(RankEvents& other) {
  drain(other.kernels, kernels);
  drain(other.copies, copies);
  drain(other.calls, calls);
  drain(other.operators, operators);
  drain(other.ranges, ranges);
  drain(other.collective_kernels, collective_kernels);
  drain(other.collective_ranges, collective_ranges);
  count += std::exchange(other.count, 0);
}

void RankEvents::put_in_order(const Names& names) {
  const auto earlier = [&](const Event& a, const Event& b) {
    if (a.start != b.start) return a.start < b.start;
    if (a.duration != b.duration) return a.duration > b.duration;
    if (a.name != b.name) return names.texts[a.name] < names.texts[b.name];
    if (a.track != b.track) return names.tracks[a.track] < names.tracks[b.track];
    return a.detail < b.detail;
  };
  const auto sort = [&](auto& events) {
    // Events come in sorted runs, one for each thread, which suit a merge sort and not a quicksort.
    if (!std::is_sorted(events.begin(), events.end(), earlier)) {
      std::stable_sort(events.begin(), events.end(), earlier);
    }
  };
  for (std::deque<Event>* events : {&kernels, &copies, &calls, &operators, &ranges}) sort(*events);
  sort(collective_kernels);
  sort(collective_ranges);

  std::unordered_map<std::uint32_t, Nanos> covered_until;
  std::erase_if(operators, [&](const Event& event) {
    const auto [covered, is_first] = covered_until.try_emplace(event.track, event.end());
    if (!is_first && event.end() <= covered->second) return true;
    covered->second = event.end();
    return false;
  });
}

}  // namespace shardwise::kineto
