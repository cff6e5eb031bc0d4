#include "predict/plan.hpp"

#include <algorithm>
#include <set>

#include "predict/framework_settings.hpp"
#include "predict/link_needs.hpp"

namespace shardwise::predict {
namespace {

std::vector<ScalePoint> scaling_of(Workload workload) {
  const int present = workload.cluster.nodes;
  std::vector<ScalePoint> points;
  for (const int nodes : std::set{1, present / 2, present, present * 2}) {
    workload.cluster.nodes = nodes;
    if (const Outcome<Prediction> prediction = predict_step(workload)) {
      points.push_back(
          {nodes, workload.tokens_per_step() / prediction->step_seconds, prediction->fits()});
    }
  }
  return points;
}

}  // namespace

const Alternative* Plan::advised() const {
  constexpr double kLeastGain = 1.1;
  constexpr double kTooCloseToCall = 1.05;
  const auto changes = [&](const Alternative& each) {
    return settings_for(each.workload, workload.layout, workload.framework_or_default()).size();
  };
  const Alternative* best = nullptr;
  for (const Alternative& each : alternatives) {
    const double seconds = each.prediction.step_seconds;
    if (seconds > alternatives.front().prediction.step_seconds * kTooCloseToCall) break;
    if (current.fits() && seconds * kLeastGain >= current.step_seconds) break;
    if (best == nullptr || changes(each) < changes(*best)) best = &each;
  }
  return best;
}

const Alternative* Plan::advised_layer() const {
  constexpr double kLeastGain = 1.2;
  if (layered.empty() || layered[0].workload.layout.compression != Compression::kLossless)
    return nullptr;
  const double seconds = kLeastGain * layered[0].prediction.step_seconds;
  const bool is_ahead =
      (alternatives.empty() || seconds < alternatives[0].prediction.step_seconds) &&
      (!current.fits() || seconds < current.step_seconds);
  return is_ahead ? layered.data() : nullptr;
}

std::vector<const Alternative*> Plan::ranked() const {
  std::vector<const Alternative*> all;
  for (const auto* list : {&alternatives, &layered}) {
    for (const Alternative& each : *list) all.push_back(&each);
  }
  std::ranges::stable_sort(all, {},
                           [](const Alternative* each) { return each->prediction.step_seconds; });
  return all;
}

Outcome<Plan> make_plan(const Workload& workload) {
  const Outcome<Prediction> current = predict_step(workload);
  if (!current) return current.refusal();
  Plan plan{workload, *current, best_layouts(workload), sufficient_link_rate(workload),
            scaling_of(workload)};
  plan.layered = layered_layouts(workload, plan.alternatives);
  return plan;
}

}  // namespace shardwise::predict
