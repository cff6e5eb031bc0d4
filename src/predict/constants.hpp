#pragma once

namespace shardwise::predict {

/// All that is fitted to measured runs. scripts/fit prints these lines; docs/planning.md has the
/// errors.
struct Constants {
  /// Shares of the peak FLOP/s that matrix products and fused attention sustain.
  double ampere_matmul_share = 0.8;
  double hopper_matmul_share = 0.65;
  double ampere_attention_share = 0.5;
  double hopper_attention_share = 0.3;
  /// What a power cap leaves of Hopper's rates.
  double power_capped_share = 0.85;

  /// Times that pointwise kernels read or write each saved activation, forward and backward.
  double eager_activation_passes = 8;
  double compiled_activation_passes = 4;
  /// Memory traffic of casting weights and accumulating gradients, in each micro-batch.
  double bytes_moved_per_weight = 16;
  /// Python's time to launch a tensor-parallel block, forward and backward.
  double host_seconds_per_layer = 0.004;

  /// Shares of the line rate that large collectives reach.
  double rdma_share = 0.9;
  double efa_share = 0.6;
  /// What each rank of a ring across nodes adds to a collective.
  double rdma_hop_seconds = 1.5e-05;
  double efa_hop_seconds = 3.5e-05;
  /// Compute lost for each second of communication that runs beside it.
  double overlap_cost = 0.2;

  /// The share of a block's activations that selective checkpointing keeps.
  double selective_kept_share = 0.5;
  /// Hidden-sized vectors in a block that tensor parallelism does not split.
  double unsplit_vectors = 3;
  /// Memory that the allocator reserves, over what tensors need.
  double allocator_factor = 1.05;
};

}  // namespace shardwise::predict
