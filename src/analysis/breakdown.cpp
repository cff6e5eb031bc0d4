#include "analysis/breakdown.hpp"

#include <algorithm>
#include <limits>
#include <map>

#include "base/statistics.hpp"

namespace shardwise {
namespace {

Interval span_in(Part part, const CollectiveAnalysis& entry) {
  if (part == Part::kPeerWait) return {entry.collective->span.start, entry.run().start};
  const bool is_measured = entry.match == Match::kAllRanks;
  return is_measured == (part == Part::kTransfer) ? entry.run() : Interval{};
}

/// The time that the rank's collectives spend in `part`. Each is credited with what neither
/// compute, nor an earlier part (`taken`), nor an earlier collective covers.
IntervalSet claim(Part part, const IntervalSet& taken, RankAnalysis& rank) {
  std::vector<std::pair<Interval, CollectiveAnalysis*>> claims;
  for (CollectiveAnalysis& entry : rank.collectives) {
    if (const Interval span = span_in(part, entry); span.length() > 0) {
      claims.emplace_back(span, &entry);
    }
  }
  std::sort(claims.begin(), claims.end());
  IntervalSet all;
  Nanos covered_until = std::numeric_limits<Nanos>::min();
  for (const auto& [span, entry] : claims) {
    all.append(span);
    IntervalSet own;
    own.append({std::max(span.start, covered_until), span.end});
    covered_until = std::max(covered_until, span.end);
    own = own - taken;
    Nanos hidden = 0;
    for (const Interval piece : own.intervals())
      hidden += rank.timeline->compute.length_within(piece);
    if (part == Part::kPeerWait) {
      entry->exposed_wait = own.length() - hidden;
    } else {
      entry->exposed_run = own.length() - hidden;
      entry->hidden_run = hidden;
    }
  }
  return all;
}

}  // namespace

EnumArray<Part, IntervalSet> locate_parts(const RankAnalysis& rank, Interval window) {
  const auto of_collectives = [&](Part part) {
    std::vector<Interval> spans;
    for (const CollectiveAnalysis& entry : rank.collectives) {
      if (const Interval span = span_in(part, entry).clipped_to(window); span.length() > 0)
        spans.push_back(span);
    }
    return IntervalSet(std::move(spans));
  };
  const Timeline& timeline = *rank.timeline;
  IntervalSet rest({window});
  EnumArray<Part, IntervalSet> parts{timeline.compute.clipped_to(window),
                                     of_collectives(Part::kTransfer),
                                     of_collectives(Part::kUnsplit),
                                     of_collectives(Part::kPeerWait),
                                     timeline.loading.clipped_to(window),
                                     timeline.copies.clipped_to(window),
                                     rest};
  for (IntervalSet& part : parts.values) {
    const IntervalSet left = rest - part;
    part = rest - left;
    rest = left;
  }
  return parts;
}

void break_down(RankAnalysis& rank) {
  const Timeline& timeline = *rank.timeline;
  const IntervalSet transfer = claim(Part::kTransfer, {}, rank);
  const IntervalSet unsplit = claim(Part::kUnsplit, transfer, rank);
  const IntervalSet waiting = claim(Part::kPeerWait, transfer | unsplit, rank);
  const EnumArray<Part, const IntervalSet*> activity{
      &timeline.compute, &transfer, &unsplit, &waiting, &timeline.loading, &timeline.copies};

  const auto divide = [&](Interval span) {
    IntervalSet rest({span});
    PartTimes parts;
    for (const Part part : all_of_enum<Part>()) {
      const Nanos before = rest.length();
      rest = activity[part] != nullptr ? rest - *activity[part] : IntervalSet();
      parts[part] = before - rest.length();
    }
    return parts;
  };
  std::map<const Step*, Nanos> last_meeting;
  for (const CollectiveAnalysis& entry : rank.collectives) {
    if (entry.match == Match::kNone) continue;
    const Step& step = timeline.steps[static_cast<size_t>(entry.collective->step)];
    Nanos& end = last_meeting.try_emplace(&step, step.span.start).first->second;
    end = std::clamp(entry.collective->span.end, end, std::max(end, step.span.end));
  }

  PartTimes steady_total;
  for (StepAnalysis& step : rank.steps) {
    for (const PhaseSpan& phase : step.step->phases) {
      const PartTimes parts = divide(phase.span);
      step.phases[phase.phase] += parts;
      step.parts += parts;
    }
    if (const auto met = last_meeting.find(step.step); met != last_meeting.end()) {
      step.tail = divide({met->second, step.step->span.end});
    }
    if (step.is_warm_up) continue;
    steady_total += step.parts;
    ++rank.steady_steps;
  }
  for (const Part part : all_of_enum<Part>()) {
    rank.mean[part] = ratio(to_seconds(steady_total[part]), rank.steady_steps);
  }
}

}  // namespace shardwise
