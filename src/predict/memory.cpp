#include "predict/memory.hpp"

#include <algorithm>

namespace shardwise::predict {
namespace {

constexpr double kFp32Bytes = 4;
constexpr double kAdamMomentBytes = 8;

/// Every rank holds working weights, gradients and the buckets that they are reduced in.
Memory replicated_state(const Workload& workload, double parameters, double trained) {
  const Layout& layout = workload.layout;
  const int owners = layout.strategy == Strategy::kZero1 ? workload.data_parallel() : 1;
  const double master_bytes = workload.precision == Dtype::kFp32 ? 0 : kFp32Bytes;
  return {
      .weights = parameters * bytes_per_element(workload.precision),
      .gradients = trained * 2 * bytes_per_element(workload.reduce_dtype),
      .optimizer = layout.offloads() ? 0 : trained * (master_bytes + kAdamMomentBytes) / owners};
}

Memory sharded_state(const Workload& workload, double parameters, double trained) {
  const Layout& layout = workload.layout;
  const int shards = workload.weight_shards();
  const double gather_bytes = bytes_per_element(workload.gather_dtype);
  const double reduce_bytes = bytes_per_element(workload.reduce_dtype);
  Memory memory;
  if (!layout.offloads()) {
    memory.weights = (trained * kFp32Bytes + (parameters - trained) * gather_bytes) / shards;
    memory.gradients = trained * kFp32Bytes / shards;
    memory.optimizer = trained * kAdamMomentBytes / shards;
  } else if (!layout.offloads_parameters) {
    memory.weights = parameters * gather_bytes / shards;
  }
  if (layout.accumulation > 1 && !layout.syncs_every_micro_batch) {
    memory.gradients += trained * std::max(gather_bytes, reduce_bytes);
  }

  // The embeddings, the block that runs and the one that is prefetched; one unit is being reduced.
  const double embeddings = embedding_parameters(workload.model.shape) / layout.tensor_parallel;
  const double layer = (parameters - embeddings) / workload.model.shape.layers;
  const double in_flight = std::min(parameters, embeddings + 2 * layer);
  const bool holds_all = layout.strategy == Strategy::kShardGradOp || !workload.overlaps;
  memory.gathered =
      (holds_all ? parameters : in_flight) * gather_bytes +
      std::max(layer, embeddings / 2) * workload.trained_share() * (gather_bytes + reduce_bytes);
  if (layout.reshards_within_node) {
    memory.gathered += parameters * gather_bytes / workload.data_parallel_in_node();
  }
  return memory;
}

}  // namespace

Memory state_memory(const Workload& workload) {
  const double parameters = workload.model.parameters / workload.layout.tensor_parallel;
  const double trained = parameters * workload.trained_share();
  return workload.layout.shards_weights() ? sharded_state(workload, parameters, trained)
                                          : replicated_state(workload, parameters, trained);
}

double layer_activation_bytes(const Workload& workload, const Constants& constants) {
  // Both norms' inputs and outputs; queries, keys, values and attention's output; the MLP's inside.
  const ModelShape& shape = workload.model.shape;
  const double width = 4.0 * shape.hidden + 2 * shape.query_width() + 2 * shape.key_width() +
                       (shape.has_gated_mlp ? 3.0 : 2.0) * shape.ffn;
  const double unsplit = constants.unsplit_vectors * shape.hidden;
  return workload.tokens_per_micro_batch() * bytes_per_element(workload.precision) *
         (unsplit + (width - unsplit) / workload.layout.tensor_parallel);
}

double logit_bytes(const Workload& workload) {
  // The logits themselves, and the log-probabilities and their gradient in fp32.
  const double bytes_per_logit = bytes_per_element(workload.precision) + 2 * kFp32Bytes;
  return workload.tokens_per_micro_batch() * workload.model.shape.vocabulary * bytes_per_logit /
         workload.layout.tensor_parallel;
}

Memory peak_memory(const Workload& workload, const Constants& constants) {
  const ModelShape& shape = workload.model.shape;
  const double layer = layer_activation_bytes(workload, constants);
  double kept = layer;
  if (workload.layout.checkpointing == Checkpointing::kSelective) {
    kept = layer * constants.selective_kept_share;
  } else if (workload.layout.checkpointing == Checkpointing::kFull) {
    // Only the block's input, which sequence parallelism splits.
    kept = workload.tokens_per_micro_batch() * shape.hidden *
           bytes_per_element(workload.precision) / workload.layout.tensor_parallel;
  }
  Memory memory = state_memory(workload);
  memory.activations = kept * (shape.layers - 1) + layer;
  memory.logits = logit_bytes(workload);
  memory.allocator = memory.total() * (constants.allocator_factor - 1);
  return memory;
}

}  // namespace shardwise::predict
