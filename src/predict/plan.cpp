#include "predict/plan.hpp"

#include <set>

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
  if (alternatives.empty()) return nullptr;
  const Alternative& best = alternatives.front();
  const bool gains = best.prediction.step_seconds * kLeastGain < current.step_seconds;
  return gains || !current.fits() ? &best : nullptr;
}

Outcome<Plan> make_plan(const Workload& workload) {
  const Outcome<Prediction> current = predict_step(workload);
  if (!current) return current.refusal();
  return Plan{workload, *current, best_layouts(workload), sufficient_link_rate(workload),
              scaling_of(workload)};
}

}  // namespace shardwise::predict
