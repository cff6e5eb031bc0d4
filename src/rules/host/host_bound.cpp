#include <map>

#include <fmt/format.h>

#include "base/secrets.hpp"
#include "base/statistics.hpp"
#include "base/units.hpp"
#include "rules/catalogue.hpp"

namespace shardwise {
namespace {

NamedTime main_idle_activity(const RankAnalysis& rank) {
  std::map<std::string_view, Nanos> totals;
  for (const StepAnalysis& step : rank.steps) {
    if (step.is_warm_up) continue;
    for (const NamedTime& activity : step.step->idle_activities)
      totals[activity.name] += activity.time;
  }
  NamedTime longest;
  for (const auto& [name, time] : totals) {
    if (time / rank.steady_steps > longest.time)
      longest = {std::string(name), time / rank.steady_steps};
  }
  return longest;
}

}  // namespace

std::optional<Finding> check_host_bound(const RuleContext& context) {
  constexpr double kLeastShare = 0.2;
  const Analysis& analysis = context.analysis;
  if (!context.on_gpu() || context.serious("launch-blocking") != nullptr) return {};
  // The rank that idles least: beyond that, idling is a straggler's.
  const RankAnalysis& rank = *std::min_element(
      analysis.ranks.begin(), analysis.ranks.end(),
      [](auto& a, auto& b) { return a.mean[Part::kHostGap] < b.mean[Part::kHostGap]; });
  const double idle = rank.mean[Part::kHostGap];
  double lost = idle;
  for (const std::string_view rule : {"host-sync", "cpu-offload", "recompilation"}) {
    if (const Finding* finding = context.serious(rule)) lost -= finding->seconds_lost.value_or(0);
  }
  if (context.share(lost) < kLeastShare) return {};

  const double kernels =
      analysis.per_step([](auto& step) { return static_cast<double>(step.kernels); });
  Finding finding{
      // The profiler slows the host and not the GPU, so it can cause this by itself.
      .severity = Severity::kSuspect,
      .summary = "the GPU idles because the host does not give it work fast enough",
      .seconds_lost = lost,
      .basis = Basis::kMeasured,
      .evidence = {context.computed(
          fmt::format("the GPU has nothing to run for {}; its {} kernels last {} on average",
                      context.cost(idle), format_number(kernels),
                      format_seconds(ratio(rank.mean[Part::kCompute], kernels))),
          rank.timeline->rank)},
      .fix =
          "give each launch more work: larger micro-batches, torch.compile, CUDA graphs, a fused "
          "optimizer. Check that each rank has CPU cores of its own.",
      .confirm = fmt::format(
          "time steps without the profiler, which slows the host{}: this holds if they still take "
          "well over {}",
          rank.timeline->has_python_stacks ? " (much more so with with_stack=True, as here)" : "",
          format_seconds(analysis.step_seconds() - idle))};
  if (const NamedTime activity = main_idle_activity(rank);
      to_seconds(activity.time) >= 0.4 * idle) {
    finding.evidence.push_back(context.computed(
        fmt::format(
            "for {} of that the host is in {}", format_seconds(to_seconds(activity.time)),
            activity.name.empty() ? "Python, outside any operator" : quoted_name(activity.name)),
        rank.timeline->rank));
    finding.fix = "look first at what the host does there. Otherwise " + finding.fix;
  }
  return finding;
}

}  // namespace shardwise
