#include "predict/plan.hpp"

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

Outcome<Plan> make_plan(const Workload& workload) {
  const Outcome<Prediction> current = predict_step(workload);
  if (!current) return current.refusal();
  return Plan{workload, *current, best_layouts(workload), sufficient_link_rate(workload),
              scaling_of(workload)};
}

}  // namespace shardwise::predict
