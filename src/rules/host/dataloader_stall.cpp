#include <fmt/format.h>

#include "base/statistics.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "rules/catalogue.hpp"

namespace shardwise {

std::optional<Finding> check_dataloader_stall(const RuleContext& context) {
  const Analysis& analysis = context.analysis;
  const auto stall = [](const RankAnalysis& rank) { return rank.mean[Part::kInput]; };
  const RankAnalysis& worst =
      *std::max_element(analysis.ranks.begin(), analysis.ranks.end(),
                        [&](auto& a, auto& b) { return stall(a) < stall(b); });

  // One slow fetch among several is how an epoch starts.
  const auto stalled_steps = std::count_if(worst.steps.begin(), worst.steps.end(), [](auto& step) {
    return !step.is_warm_up && ratio(step.parts[Part::kInput], step.parts.sum()) >= kNotableShare;
  });
  const bool recurs = stalled_steps > 1 || worst.steady_steps == 1;
  const std::optional<Severity> severity =
      context.severity(stall(worst), recurs && analysis.has_breakdown());
  if (!severity) return {};

  Finding finding{.severity = *severity,
                  .seconds_lost = stall(worst),
                  .basis = analysis.has_breakdown() ? Basis::kMeasured : Basis::kEstimated};
  std::vector<double> others;
  for (const RankAnalysis& rank : analysis.ranks) {
    if (stall(rank) < stall(worst) / 2) {
      others.push_back(stall(rank));
    } else if (rank.timeline->rank) {
      finding.ranks.push_back(*rank.timeline->rank);
    }
  }
  finding.summary = others.empty() || finding.ranks.empty()
                        ? "training waits for the data loader"
                        : fmt::format("the data loader is slow on {}", name_ranks(finding.ranks));
  std::string text =
      fmt::format("fetching batches takes {}{}, in {} of {}", context.cost(stall(worst)),
                  context.on_gpu() ? " with the GPU idle" : "", stalled_steps,
                  counted(worst.steady_steps, "step"));
  if (!others.empty())
    text += fmt::format("; on the other ranks, {}", format_seconds(mean(others)));
  finding.evidence = {context.computed(text, worst.timeline->rank)};
  if (worst.timeline->loads_without_workers) {
    finding.evidence.push_back(
        context.computed("the DataLoader has no workers, so it loads in the training process",
                         worst.timeline->rank));
  }
  finding.fix = worst.timeline->loads_without_workers
                    ? "set num_workers (4 a rank is a fair start) and pin_memory=True, and request "
                      "a CPU core for each worker."
                    : "raise num_workers and request a CPU core for each; if they are waiting for "
                      "storage, copy the data to local disk or preprocess it once.";
  if (!others.empty()) finding.fix += " Compare the slow ranks' storage and data with the others'.";
  if (!recurs) {
    finding.confirm =
        "profile 20 steps in the middle of an epoch, then: shardwise diagnose TRACE_FOLDER";
  }
  return finding;
}

}  // namespace shardwise
