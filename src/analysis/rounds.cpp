#include "analysis/rounds.hpp"

namespace shardwise {
namespace {

const StepAnalysis& step_before(const std::vector<StepAnalysis>& steps, size_t index) {
  const auto follows_on = [&](size_t i) {
    const Interval span = steps[i].step->span;
    return span.start - steps[i - 1].step->span.end < span.length() / 2;
  };
  if (index > 0 && follows_on(index)) return steps[index - 1];
  while (index + 1 < steps.size() && follows_on(index + 1)) ++index;
  return steps[index];
}

}  // namespace

std::map<StepKey, std::vector<Turn>> find_rounds(const Analysis& analysis) {
  std::map<StepKey, std::vector<Turn>> rounds;
  for (const RankAnalysis& rank : analysis.ranks) {
    for (size_t i = 0; i < rank.steps.size(); ++i) {
      const StepAnalysis& step = rank.steps[i];
      if (step.is_warm_up) continue;
      Turn turn{&rank, &step, &step_before(rank.steps, i)};
      for (const Part part : all_of_enum<Part>()) {
        turn.parts[part] = turn.before->tail[part] + step.parts[part] - step.tail[part];
      }
      rounds[step.key].push_back(turn);
    }
  }
  return rounds;
}

}  // namespace shardwise
