#include "readers/kineto/idle_activities.hpp"

#include <array>
#include <limits>
#include <unordered_map>

namespace shardwise::kineto {
namespace {

/// Moves forward through time, and credits the idle part of each stretch to a name.
class IdleSweep {
 public:
  IdleSweep(const Names& names, const IntervalSet& busy, std::vector<Step>& steps)
      : names_(names),
        next_busy_(busy.intervals().begin()),
        busy_end_(busy.intervals().end()),
        step_(steps.begin()),
        steps_end_(steps.end()) {}

  void begin(const Event& event) {
    advance_to(event.start);
    running_.push_back(event);
  }

  void advance_to(Nanos target) {
    while (step_ != steps_end_ && now_ < target) {
      while (!running_.empty() && running_.back().end() <= now_) running_.pop_back();
      if (now_ < step_->span.start) {
        now_ = std::min(target, step_->span.start);
        continue;
      }
      const Nanos until =
          std::min({target, step_->span.end, running_.empty() ? target : running_.back().end()});
      if (const Nanos idle = idle_within({now_, until}); idle > 0) {
        credits_[running_.empty() ? 0 : running_.back().name] += idle;
      }
      now_ = until;
      if (now_ >= step_->span.end) close_step();
    }
  }

 private:
  Nanos idle_within(Interval stretch) {
    while (next_busy_ != busy_end_ && next_busy_->end <= stretch.start) ++next_busy_;
    Nanos idle = stretch.length();
    for (auto busy = next_busy_; busy != busy_end_ && busy->start < stretch.end; ++busy) {
      idle -= busy->clipped_to(stretch).length();
    }
    return idle;
  }

  void close_step() {
    constexpr size_t kMostKept = 6;
    std::vector<std::pair<Nanos, std::string_view>> ranked;
    for (const auto& [name, time] : credits_) ranked.emplace_back(-time, names_.texts[name]);
    std::sort(ranked.begin(), ranked.end());
    ranked.resize(std::min(ranked.size(), kMostKept));
    for (const auto& [negated, name] : ranked) {
      step_->idle_activities.push_back({std::string(name), -negated});
    }
    credits_.clear();
    ++step_;
  }

  const Names& names_;
  std::vector<Interval>::const_iterator next_busy_;
  std::vector<Interval>::const_iterator busy_end_;
  std::vector<Step>::iterator step_;
  std::vector<Step>::iterator steps_end_;
  Nanos now_ = std::numeric_limits<Nanos>::min();
  std::vector<Event> running_;
  std::unordered_map<std::uint32_t, Nanos> credits_;
};

}  // namespace

void attribute_idle_time(const RankEvents& events, const HostActivity& host, const Names& names,
                         const IntervalSet& busy, std::vector<Step>& steps) {
  IdleSweep sweep(names, busy, steps);
  using Cursor = std::pair<std::deque<Event>::const_iterator, std::deque<Event>::const_iterator>;
  std::array<Cursor, 3> cursors{{{events.ranges.begin(), events.ranges.end()},
                                 {events.operators.begin(), events.operators.end()},
                                 {events.calls.begin(), events.calls.end()}}};
  while (true) {
    Cursor* earliest = nullptr;
    for (Cursor& cursor : cursors) {
      if (cursor.first == cursor.second) continue;
      if (earliest == nullptr || cursor.first->start < earliest->first->start) earliest = &cursor;
    }
    if (earliest == nullptr) break;
    const Event& event = *earliest->first++;
    if (event.role != Role::kStep && host.is_training_track(event.track)) sweep.begin(event);
  }
  sweep.advance_to(std::numeric_limits<Nanos>::max());
}

}  // namespace shardwise::kineto
