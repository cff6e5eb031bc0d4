#include "predict/compute.hpp"

#include "predict/memory.hpp"

namespace shardwise::predict {
namespace {

/// What one GPU sustains.
struct Rates {
  double matmul_flops;
  double attention_flops;
  double activation_bytes;  ///< saved bytes whose pointwise work, both ways, takes a second
  double weights;           ///< likewise, cast and accumulated
};

Rates rates_of(const Workload& workload, const Constants& constants) {
  const Gpu& gpu = *workload.cluster.gpu;
  // Without tensor cores, no GPU is short of power or of memory bandwidth.
  const bool like_ampere = gpu.family == GpuFamily::kAmpere || workload.precision == Dtype::kFp32;
  const bool is_capped = !like_ampere && gpu.family == GpuFamily::kPowerCapped;
  const double peak = peak_flops(workload) * (is_capped ? constants.power_capped_share : 1);
  const double passes = workload.is_compiled ? constants.compiled_activation_passes
                                             : constants.eager_activation_passes;
  return {
      peak * (like_ampere ? constants.ampere_matmul_share : constants.hopper_matmul_share),
      peak * (like_ampere ? constants.ampere_attention_share : constants.hopper_attention_share),
      gpu.memory_bytes_per_second / passes,
      gpu.memory_bytes_per_second / constants.bytes_moved_per_weight};
}

double head_parameters(const ModelShape& shape) { return 1.0 * shape.vocabulary * shape.hidden; }

/// Forward, in one block, without the causal mask.
double attention_flops_per_token(const Workload& workload) {
  return 4.0 * workload.sequence_length * workload.model.shape.query_width();
}

/// Parameters whose optimizer state one GPU owns.
double owned_parameters(const Workload& workload) {
  const int owners = workload.layout.strategy == Strategy::kZero1 ? workload.data_parallel()
                                                                  : workload.weight_shards();
  return workload.model.parameters * workload.trained_share() / workload.layout.tensor_parallel /
         owners;
}

}  // namespace

double peak_flops(const Workload& workload) {
  const Gpu& gpu = *workload.cluster.gpu;
  return workload.precision == Dtype::kFp32 ? gpu.flops_32_bit : gpu.flops_16_bit;
}

Unit embedding_unit(const Workload& workload) {
  const ModelShape& shape = workload.model.shape;
  return {.parameters = head_parameters(shape) + 1.0 * shape.learned_positions * shape.hidden};
}

Unit layer_unit(const Workload& workload, const Constants& constants) {
  // Fused attention recomputes its scores in backward: five products against forward's two.
  constexpr double kAttentionBackward = 2.5;
  // Between keeping every other product and keeping every other block.
  constexpr double kSelectiveRecomputedShare = 0.4;
  const ModelShape& shape = workload.model.shape;
  const Rates rates = rates_of(workload, constants);
  const int tensor = workload.layout.tensor_parallel;
  const double tokens = workload.tokens_per_micro_batch() / tensor;
  const double parameters =
      (workload.model.parameters - embedding_parameters(shape)) / shape.layers;

  const double products = 2 * parameters * tokens / rates.matmul_flops;
  const double attention = attention_flops_per_token(workload) / 2 * tokens / rates.attention_flops;
  const double pointwise = layer_activation_bytes(workload, constants) / rates.activation_bytes +
                           parameters / tensor / rates.weights;
  Unit unit{.parameters = parameters, .forward_seconds = products + attention + pointwise / 3};
  if (workload.layout.checkpointing == Checkpointing::kFull) {
    // Backward needs nothing from the block's last projection, so recomputation stops before it.
    const double last_projection = 2.0 * shape.ffn * shape.hidden * tokens / rates.matmul_flops;
    unit.recompute_seconds = unit.forward_seconds - last_projection;
  } else if (workload.layout.checkpointing == Checkpointing::kSelective) {
    unit.recompute_seconds = unit.forward_seconds * kSelectiveRecomputedShare;
  }
  // A frozen weight passes the gradient on, and needs none of its own.
  unit.backward_seconds = products * (1 + workload.trained_share()) +
                          attention * kAttentionBackward + pointwise * 2 / 3 +
                          unit.recompute_seconds;
  return unit;
}

Unit head_unit(const Workload& workload, const Constants& constants) {
  // The loss writes and reads each of its buffers about once.
  constexpr double kLogitPasses = 2;
  const ModelShape& shape = workload.model.shape;
  const double tokens = workload.tokens_per_micro_batch() / workload.layout.tensor_parallel;
  const double product =
      2 * head_parameters(shape) * tokens / rates_of(workload, constants).matmul_flops;
  const double loss =
      logit_bytes(workload) * kLogitPasses / workload.cluster.gpu->memory_bytes_per_second;
  return {.parameters = shape.ties_embeddings ? 0 : head_parameters(shape),
          .forward_seconds = product + loss / 2,
          .backward_seconds = product * (1 + workload.trained_share()) + loss / 2};
}

double layer_launch_seconds(const Workload& workload, const Constants& constants) {
  // Measured only in eager tensor-parallel runs. Elsewhere there are fewer kernels to launch.
  const double share =
      (workload.layout.tensor_parallel > 1 ? 1 : 0.5) * (workload.is_compiled ? 0.5 : 1);
  return constants.host_seconds_per_layer * share;
}

double optimizer_seconds(const Workload& workload) {
  // Clipping and Adam's list kernels make about twenty passes over fp32 tensors.
  constexpr double kBytesMovedPerWeight = 80;
  if (workload.layout.offloads()) return 0;
  return owned_parameters(workload) * kBytesMovedPerWeight /
         workload.cluster.gpu->memory_bytes_per_second;
}

double offload_seconds(const Workload& workload) {
  // Adam moves 28 bytes for each weight, and a node's ranks share some 50 GB/s of host memory.
  constexpr double kHostWeightsPerSecond = 2e9;
  // Pairs of GPUs share a PCIe link to the host.
  constexpr double kHostLinkShare = 0.5;
  const Layout& layout = workload.layout;
  if (!layout.offloads()) return 0;
  const double owned = owned_parameters(workload);
  const double gather_bytes = bytes_per_element(workload.gather_dtype);
  const int syncs = layout.syncs_every_micro_batch ? layout.accumulation : 1;
  const double stored =
      workload.model.parameters / layout.tensor_parallel / workload.weight_shards();
  const double weights_up = layout.offloads_parameters ? 2 * stored * layout.accumulation : owned;
  const double copied_bytes =
      weights_up * gather_bytes + owned * bytes_per_element(workload.reduce_dtype) * syncs;
  return copied_bytes / (workload.cluster.gpu->pcie_bytes_per_second * kHostLinkShare) +
         owned * workload.cluster.gpus_per_node / kHostWeightsPerSecond;
}

double model_flops_per_token(const Workload& workload) {
  const ModelShape& shape = workload.model.shape;
  const double multiplied =
      workload.model.parameters - embedding_parameters(shape) + head_parameters(shape);
  return 2 * multiplied * (2 + workload.trained_share()) +
         3 * attention_flops_per_token(workload) * shape.layers;
}

double attention_flop_share(const Workload& workload) {
  return 3 * attention_flops_per_token(workload) * workload.model.shape.layers /
         model_flops_per_token(workload);
}

}  // namespace shardwise::predict
