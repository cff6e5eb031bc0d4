#pragma once

#include "predict/constants.hpp"
#include "predict/workload.hpp"

namespace shardwise::predict {

/// One GPU's peak, in bytes.
struct Memory {
  double weights = 0;
  double gradients = 0;
  double optimizer = 0;
  double gathered = 0;  ///< whole weights and gradients of the units in flight
  double activations = 0;
  double logits = 0;
  double allocator = 0;  ///< reserved but not in use

  double total() const {
    return weights + gradients + optimizer + gathered + activations + logits + allocator;
  }
};

/// The parts that depend on neither the GPU nor the batch: a floor under the peak.
Memory state_memory(const Workload& workload);
Memory peak_memory(const Workload& workload, const Constants& constants = {});

/// What one block saves for backward in one micro-batch without checkpointing, on one GPU.
double layer_activation_bytes(const Workload& workload, const Constants& constants);
/// The logits, and what the loss makes of them, on one GPU.
double logit_bytes(const Workload& workload);

}  // namespace shardwise::predict
