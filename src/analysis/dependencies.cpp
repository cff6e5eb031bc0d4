#include "analysis/dependencies.hpp"

#include <algorithm>
#include <limits>
#include <map>

namespace shardwise {
namespace {

/// Turns a time into the amount of a rank's own work before it.
class WorkClock {
 public:
  explicit WorkClock(IntervalSet work) : work_(std::move(work)) {
    for (const Interval span : work_.intervals()) before_.push_back(before_.back() + span.length());
  }

  Nanos total() const { return before_.back(); }

  Nanos position(Nanos time) const {
    const std::vector<Interval>& spans = work_.intervals();
    const auto next = std::partition_point(spans.begin(), spans.end(),
                                           [&](Interval span) { return span.end <= time; });
    const Nanos begun = next != spans.end() ? std::max<Nanos>(time - next->start, 0) : 0;
    return before_[static_cast<size_t>(next - spans.begin())] + begun;
  }

 private:
  IntervalSet work_;
  std::vector<Nanos> before_{0};
};

/// Its start, unless it only started because another had just made room. Then all that is known is
/// that it was issued, and that the one before it was ready.
Nanos time_ready(const Collective& collective, const std::vector<Nanos>& sorted_ends,
                 Nanos earlier_ready) {
  constexpr Nanos kHandOver = 200 * kMicrosecond;
  const Nanos start = collective.span.start;
  const auto later = std::upper_bound(sorted_ends.begin(), sorted_ends.end(), start);
  const bool was_queued = later != sorted_ends.begin() && later[-1] > collective.issued &&
                          start - later[-1] < kHandOver;
  return was_queued ? std::clamp(earlier_ready, std::min(collective.issued, start), start) : start;
}

/// The idle time that the collective's end brought to a close; empty where compute hid it.
Interval blocked_by(Interval span, const IntervalSet& idle) {
  const std::span<const Interval> gaps = idle.overlapping(span);
  // The profiler closes Gloo's range only after the caller has woken.
  Interval blocked;
  for (size_t i = gaps.size(); i-- > 0;) {
    const Interval part = gaps[i].clipped_to(span);
    if (span.end - part.end > 10 * kMillisecond) break;
    if (span.end - part.end <= part.length() / 4 && part.length() > blocked.length())
      blocked = part;
  }
  // Between two kernels there is always a short gap, in which a collective may end by chance.
  const bool is_chance = blocked.length() < std::min(50 * kMicrosecond, span.length() / 2);
  return is_chance ? Interval{} : blocked;
}

/// `later` holds the collectives issued after it.
Nanos time_needed(const CollectiveAnalysis& entry, std::span<const TiedCollective> later,
                  const Timeline& timeline) {
  const Collective& collective = *entry.collective;
  const Step& step = timeline.steps[static_cast<size_t>(collective.step)];
  Nanos deadline = step.span.end;
  for (const PhaseSpan& phase : step.phases) {
    if (phase.phase == Phase::kOptimizer && phase.span.start >= collective.span.end)
      deadline = std::min(deadline, phase.span.start);
  }
  if (entry.purpose == Purpose::kActivations) return collective.span.end;
  if (entry.purpose != Purpose::kWeights) return std::max(deadline, collective.span.end);
  const auto next = std::find_if(later.begin(), later.end(), [&](const TiedCollective& other) {
    return other.entry->purpose == Purpose::kWeights &&
           other.entry->collective->span.start > collective.span.end;
  });
  if (next != later.end()) deadline = std::min(deadline, next->entry->collective->span.start);
  return std::max(deadline, collective.span.end);
}

/// Time in which two collectives of a lane overlap counts for the one that ends first.
void share_lanes(std::vector<TiedCollective>& collectives) {
  std::map<const ProcessGroup*, int> lanes;
  std::vector<TiedCollective*> by_end;
  for (TiedCollective& tied : collectives) {
    const auto next = static_cast<int>(lanes.size()) + 1;
    tied.lane = tied.crosses()
                    ? 0
                    : lanes.try_emplace(tied.entry->collective->group.get(), next).first->second;
    by_end.push_back(&tied);
  }
  std::stable_sort(by_end.begin(), by_end.end(),
                   [](auto* a, auto* b) { return a->entry->run().end < b->entry->run().end; });
  std::vector<Nanos> free_from(lanes.size() + 1, std::numeric_limits<Nanos>::min());
  for (TiedCollective* tied : by_end) {
    const Interval run = tied->entry->run();
    Nanos& free = free_from[static_cast<size_t>(tied->lane)];
    tied->service = Interval{std::max(run.start, free), run.end}.length();
    free = run.end;
  }
}

}  // namespace

RankDependencies find_dependencies(const RankAnalysis& rank) {
  const Timeline& timeline = *rank.timeline;
  IntervalSet steady;
  for (const StepAnalysis& step : rank.steps) {
    if (!step.is_warm_up) steady.append(step.step->span);
  }
  const IntervalSet idle = steady - (timeline.compute | timeline.copies | timeline.loading);

  std::vector<TiedCollective> collectives;
  std::vector<Nanos> ends;
  for (const CollectiveAnalysis& entry : rank.collectives) {
    // A send or a receive is mostly a pipeline's bubble, and stays as it was recorded.
    if (!rank.is_steady(entry) || entry.collective->op == CollectiveOp::kSendRecv) continue;
    collectives.push_back({&entry});
    ends.push_back(entry.collective->span.end);
  }
  std::sort(ends.begin(), ends.end());

  std::vector<Interval> blocked;
  for (size_t i = 0; i < collectives.size(); ++i) {
    TiedCollective& tied = collectives[i];
    const Collective& collective = *tied.entry->collective;
    tied.ready = time_ready(collective, ends, i > 0 ? collectives[i - 1].ready : collective.issued);
    const Interval stall = blocked_by(collective.span, idle);
    if (stall.length() > 0) blocked.push_back(stall);
    tied.needed = stall.length() > 0
                      ? stall.end
                      : time_needed(*tied.entry, std::span(collectives).subspan(i + 1), timeline);
  }
  const WorkClock clock(steady - IntervalSet(std::move(blocked)));
  for (TiedCollective& tied : collectives) {
    tied.ready = clock.position(tied.ready);
    tied.needed = std::max(tied.ready, clock.position(tied.needed));
  }
  share_lanes(collectives);
  return {clock.total(), std::move(collectives)};
}

}  // namespace shardwise
