#include "readers/kineto/step_tallies.hpp"

#include <map>
#include <unordered_map>

#include "base/text.hpp"

namespace shardwise::kineto {
namespace {

Step* step_at(std::vector<Step>& steps, Nanos time) {
  const auto step = std::partition_point(steps.begin(), steps.end(),
                                         [&](const Step& s) { return s.span.end <= time; });
  return step != steps.end() && step->span.contains(time) ? &*step : nullptr;
}

NamedTime longest(const std::unordered_map<std::uint32_t, Nanos>& times, const Names& names) {
  std::pair<Nanos, std::string_view> best;
  for (const auto& [name, time] : times) best = std::max(best, {time, names.texts[name]});
  return {std::string(best.second), best.first};
}

/// A blocking launch outlasts its kernel and ends just after it. Durations are compared as well as
/// ends, because the device's clock can be off by milliseconds.
void note_launch(const Event& kernel, const Event& call, Timeline& timeline) {
  constexpr Nanos kLongKernel = 20 * kMicrosecond;
  if (kernel.length() < kLongKernel) return;
  ++timeline.long_kernels;
  if (call.duration >= kernel.duration && kernel.end() <= call.end() + kLongKernel) {
    ++timeline.long_kernels_inside_launch;
  }
}

/// Whether the call began with work queued, and returned with none. A call on an empty queue takes
/// no lead from the host, and nor does one that waits for a side stream.
bool drains_the_queue(const Event& call, const IntervalSet& busy, const Timeline& timeline) {
  constexpr Nanos kBlockedSync = 20 * kMicrosecond;
  // An asynchronous copy returns at once, unless pageable memory makes it wait for the stream.
  constexpr Nanos kBlockedCopy = 100 * kMicrosecond;
  if (call.role != Role::kSyncCall && call.role != Role::kCopyCall) return false;
  const Nanos queued = busy.length_within(call.span()) - timeline.copies.length_within(call.span());
  return queued >= (call.role == Role::kSyncCall ? kBlockedSync : kBlockedCopy) &&
         !timeline.compute.contains(call.end());
}

}  // namespace

void tally_syncs(const RankEvents& events, const HostActivity& host, const Names& names,
                 const IntervalSet& busy, Timeline& timeline) {
  std::vector<const Event*> drains;
  for (const Event& call : events.calls) {
    if (drains_the_queue(call, busy, timeline) && host.is_training_track(call.track)) {
      drains.push_back(&call);
    }
  }
  std::unordered_map<std::uint32_t, Nanos> callers;
  std::map<std::uint32_t, const Event*> latest_operator;
  auto next = events.operators.begin();
  for (size_t i = 0; i < drains.size(); ++i) {
    const Event& call = *drains[i];
    Step* const step = step_at(timeline.steps, call.start);
    if (step == nullptr) continue;
    // Unblocked, the host would have been ahead by the call's length, and no further.
    const Nanos limit = i + 1 < drains.size() ? drains[i + 1]->start : timeline.span.end;
    const Interval after{call.end(), std::clamp(limit, call.end(), call.end() + call.length())};
    const Nanos idle = after.length() - busy.length_within(after);
    step->host_syncs.add(call.length());
    step->idle_after_syncs += idle;
    step->idle_after_worst_sync = std::max(step->idle_after_worst_sync, idle);
    for (; next != events.operators.end() && next->start <= call.start; ++next) {
      latest_operator[next->track] = &*next;
    }
    const Event* const caller = latest_operator[call.track];
    callers[caller != nullptr && call.start < caller->end() ? caller->name : call.name] += idle;
  }
  timeline.main_sync = longest(callers, names);
}

void tally_kernels(const RankEvents& events, const Launches& launches, const HostActivity& host,
                   const Names& names, Timeline& timeline) {
  const IntervalSet fallback_attention = ranges_with(events, Role::kFallbackAttention);
  const IntervalSet attention_softmax = ranges_with(events, Role::kSoftmax);
  std::unordered_map<std::uint32_t, Work> work_by_name;
  EnumArray<Work, std::unordered_map<std::uint32_t, Nanos>> time_by_name;
  for (const Event& kernel : events.kernels) {
    const Event* const call = launches.call_of(kernel);
    if (call != nullptr) note_launch(kernel, *call, timeline);
    const Nanos launched = launches.time_of(kernel, call);
    Step* const step = step_at(timeline.steps, launched);
    if (step == nullptr) continue;

    const auto [known, is_new] = work_by_name.try_emplace(kernel.name);
    if (is_new) known->second = work_of(names.texts[kernel.name]);
    Work work = known->second;
    if (call != nullptr && attention_softmax.contains(launched)) work = Work::kAttentionSoftmax;
    if (call != nullptr && fallback_attention.contains(launched)) work = Work::kFallbackAttention;
    ++step->kernels;
    step->work[work] += kernel.length();
    time_by_name[work][kernel.name] += kernel.length();
    if (host.optimizing.contains(launched)) step->optimizer_compute += kernel.length();
  }
  for (const Work work : all_of_enum<Work>()) {
    timeline.heaviest[work] = longest(time_by_name[work], names);
  }
}

void tally_host_work(const RankEvents& events, const Launches& launches, const HostActivity& host,
                     const Names& names, Timeline& timeline) {
  for (const Event& range : events.ranges) {
    if (range.role == Role::kForward) timeline.wrappers[wrapper_of(names.texts[range.name])] = true;
    if (range.role == Role::kLoader && range.track == host.main_track) {
      timeline.loads_without_workers |= contains(names.texts[range.name], "SingleProcess");
    }
    timeline.has_python_stacks |= range.role == Role::kPythonFrame;
    if (range.role != Role::kMatrixOperator && range.role != Role::kOptimizer) continue;
    Step* const step = step_at(timeline.steps, range.start);
    if (step == nullptr) continue;
    if (range.role == Role::kOptimizer) {
      step->updates_weights = true;
    } else {
      step->matrix_operators[static_cast<Dtype>(range.detail)] += range.length();
    }
  }
  for (const Event& copy : events.copies) {
    Step* const step = step_at(timeline.steps, launches.time_of(copy));
    if (step == nullptr || copy.role == Role::kOtherCopy) continue;
    (copy.role == Role::kCopyToHost ? step->copies_to_host : step->copies_to_device)
        .add(copy.length());
  }

  for (Step& step : timeline.steps) {
    step.compiling = host.compiling.length_within(step.span);
    step.optimizer_host = host.optimizing.length_within(step.span);
  }
}

void place_collectives(Timeline& timeline) {
  for (Collective& collective : timeline.collectives) {
    const Step* const step = step_at(timeline.steps, collective.issued);
    if (step == nullptr) continue;
    collective.step = static_cast<int>(step - timeline.steps.data());
    for (const PhaseSpan& phase : step->phases) {
      if (phase.span.contains(collective.issued)) {
        collective.phase = phase.phase;
        break;
      }
      if (phase.phase == Phase::kBackward) ++collective.micro_batch;
    }
  }
}

}  // namespace shardwise::kineto
