#pragma once

namespace shardwise::predict {

/// All that is fitted to measured runs. scripts/fit prints these lines; docs/planning.md has the
/// errors.
struct Constants {
  /// Shares of the peak FLOP/s that matrix products and fused attention sustain.
  double ampere_matmul_share = 0.783;
  double hopper_matmul_share = 0.644;
  double ampere_attention_share = 0.322;
  double hopper_attention_share = 0.181;
  /// What a power cap leaves of Hopper's rates.
  double power_capped_share = 0.891;

  /// Times that pointwise kernels read or write each saved activation, forward and backward.
  double eager_activation_passes = 10.8;
  double compiled_activation_passes = 4.33;
  /// Memory traffic of casting weights and accumulating gradients, in each micro-batch.
  double bytes_moved_per_weight = 16.3;
  /// Python's time to launch a tensor-parallel block, forward and backward.
  double host_seconds_per_layer = 0.00468;

  /// Shares of the line rate that large collectives reach.
  double rdma_share = 0.9;
  double efa_share = 0.416;
  /// What each rank of a ring across nodes adds to a collective.
  double rdma_hop_seconds = 1.21e-05;
  double efa_hop_seconds = 3.45e-05;
  /// Compute lost for each second of communication that runs beside it.
  double overlap_cost = 0.213;

  /// The share of a block's activations that selective checkpointing keeps.
  double selective_kept_share = 0.56;
  /// Hidden-sized vectors in a block that tensor parallelism does not split.
  double unsplit_vectors = 2.91;
  /// Memory that the allocator reserves, over what tensors need.
  double allocator_factor = 1.02;
};

}  // namespace shardwise::predict
