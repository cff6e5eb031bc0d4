#include "predict/search.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/enum_array.hpp"
#include "predict/framework_settings.hpp"

namespace shardwise::predict {
namespace {

/// Every way to shard at one tensor-parallel degree, without the ones that come to the same.
std::vector<Layout> shardings(const Workload& workload) {
  const int ranks = workload.data_parallel();
  const int in_node = workload.data_parallel_in_node();
  std::vector<Layout> layouts;
  const auto add = [&](Strategy strategy, int shard_degree = 0, bool reshards = false) {
    Layout& layout = layouts.emplace_back(workload.layout);
    layout.strategy = strategy;
    layout.shard_degree = shard_degree;
    layout.reshards_within_node = reshards;
  };
  add(Strategy::kFullShard);
  if (ranks == 1) return layouts;
  for (const Strategy strategy : {Strategy::kShardGradOp, Strategy::kZero1, Strategy::kDdp}) {
    add(strategy);
  }
  if (in_node > 1 && in_node < ranks) add(Strategy::kFullShard, 0, true);
  for (int shards = in_node; shards < ranks; shards *= 2) {
    if (shards > 1) add(Strategy::kHybridShard, shards);
  }
  return layouts;
}

int settings_changed(const Layout& a, const Layout& b) {
  return (a.micro_batch != b.micro_batch) + (a.checkpointing != b.checkpointing) +
         (a.syncs_every_micro_batch != b.syncs_every_micro_batch);
}

/// The micro-batch, checkpointing and sync that suit the candidate's sharding best.
std::optional<Layout> tuned(Workload candidate, const Layout& present, int samples_per_group) {
  constexpr int kLargestMicroBatch = 512;
  // A setting is worth changing only for a gain that could be measured.
  constexpr double kCostOfChange = 1.02;
  Layout& layout = candidate.layout;
  std::optional<Layout> best;
  double best_cost = std::numeric_limits<double>::infinity();
  for (int batch = 1; batch <= std::min(samples_per_group, kLargestMicroBatch); ++batch) {
    if (samples_per_group % batch != 0) continue;
    layout.micro_batch = batch;
    layout.accumulation = samples_per_group / batch;
    for (const Checkpointing checkpointing : all_of_enum<Checkpointing>()) {
      layout.checkpointing = checkpointing;
      for (const bool syncs : {true, false}) {
        if (layout.accumulation == 1 && syncs != present.syncs_every_micro_batch) continue;
        layout.syncs_every_micro_batch = syncs;
        if (!can_set(candidate, present, candidate.framework_or_default())) continue;
        if (judge_fit(peak_memory(candidate).total(), *candidate.cluster.gpu) != Fit::kRoomy)
          continue;
        const double cost = simulate_step(candidate).total() *
                            std::pow(kCostOfChange, settings_changed(layout, present));
        if (cost >= best_cost) continue;
        best_cost = cost;
        best = layout;
      }
    }
  }
  return best;
}

std::vector<Alternative> layouts_at(const Workload& workload, int tensor_parallel, bool offloads) {
  const Layout& present = workload.layout;
  Workload candidate = workload;
  candidate.layout = {.tensor_parallel = tensor_parallel,
                      .offloads_optimizer = offloads,
                      .offloads_parameters = offloads};
  if (check_workload(candidate)) return {};
  const double samples_per_group = 1.0 * present.micro_batch * present.accumulation *
                                   workload.data_parallel() / candidate.data_parallel();
  if (samples_per_group != std::floor(samples_per_group) || samples_per_group > 1e9) return {};

  std::vector<Alternative> found;
  for (const Layout& sharding : shardings(candidate)) {
    candidate.layout = sharding;
    if (check_workload(candidate) || (offloads && !sharding.shards_weights())) continue;
    if (const auto layout = tuned(candidate, present, static_cast<int>(samples_per_group))) {
      candidate.layout = *layout;
      found.push_back({candidate, *predict_step(candidate)});
    }
  }
  return found;
}

std::vector<Alternative> search_layouts(const Workload& workload, bool offloads) {
  // Another tensor-parallel degree usually means new code, so it has to win clearly.
  constexpr double kLeastGainForTensorChange = 1.1;
  const int present = workload.layout.tensor_parallel;
  std::vector<Alternative> found = layouts_at(workload, present, offloads);
  double to_beat = std::numeric_limits<double>::infinity();
  for (const Alternative& each : found) to_beat = std::min(to_beat, each.prediction.step_seconds);
  for (int tensor = 1; tensor <= std::min(workload.cluster.gpus_per_node, 8); tensor *= 2) {
    // PyTorch's tensor parallelism cannot split a key-value head.
    const Model& model = workload.model;
    if (tensor == present || (!model.is_shape_guessed && model.shape.kv_heads % tensor != 0))
      continue;
    for (Alternative& each : layouts_at(workload, tensor, offloads)) {
      if (each.prediction.step_seconds * kLeastGainForTensorChange < to_beat) {
        found.push_back(std::move(each));
      }
    }
  }
  return found;
}

}  // namespace

std::vector<Alternative> layered_layouts(const Workload& workload, std::vector<Alternative> stock) {
  if (workload.cluster.network != Network::kSocket || workload.cluster.nodes < 2) return {};
  if (const Outcome<Prediction> present = predict_step(workload); present && present->fits())
    stock.insert(stock.begin(), {workload, *present});
  double to_beat = std::numeric_limits<double>::infinity();
  for (const Alternative& each : stock) to_beat = std::min(to_beat, each.prediction.step_seconds);
  // The layer cannot tell DeepSpeed's gradients from other traffic, so it neither holds nor
  // quantises them.
  const bool knows_gradients = workload.framework != Framework::kDeepSpeed;
  std::vector<Alternative> found;
  for (const Compression mode : {Compression::kLossless, Compression::kInt8, Compression::kInt4}) {
    std::optional<Alternative> best;
    for (const Alternative& base : stock) {
      Workload candidate = base.workload;
      Layout& layout = candidate.layout;
      layout.compression = mode;
      layout.holds_gradients =
          knows_gradients && layout.accumulation > 1 && layout.syncs_every_micro_batch;
      const Prediction prediction = *predict_step(candidate);
      // The present layout comes first, and stays unless another is clearly faster.
      if (!best || 1.05 * prediction.step_seconds < best->prediction.step_seconds)
        best = {candidate, prediction};
    }
    if (best && 1.1 * best->prediction.step_seconds < to_beat) found.push_back(*best);
    if (!knows_gradients) break;
  }
  return found;
}

std::vector<Alternative> best_layouts(const Workload& workload) {
  if (check_workload(workload) || !workload.cluster.gpu) return {};
  std::vector<Alternative> found = search_layouts(workload, false);
  if (found.empty()) found = search_layouts(workload, true);
  std::stable_sort(found.begin(), found.end(), [](const Alternative& a, const Alternative& b) {
    return a.prediction.step_seconds < b.prediction.step_seconds;
  });
  return found;
}

}  // namespace shardwise::predict
