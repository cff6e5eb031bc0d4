#pragma once

#include <optional>
#include <vector>

#include "analysis/rank_analysis.hpp"

namespace shardwise {

/// How the job divides the model and the work. Zero and empty mean unknown.
struct Layout {
  std::optional<Wrapper> wrapper;
  std::optional<Strategy> strategy;
  bool has_tensor_parallelism = false;
  int tensor_parallel = 0;
  int shard_group_size = 0;
  int micro_batches = 0;
  /// FSDP units, as reduce-scatters in one backward pass.
  int units = 0;
  /// Those whose gradients one rank helps to reduce, so per tensor-parallel shard.
  double trained_parameters = 0;

  bool is_fsdp() const { return wrapper == Wrapper::kFsdp1 || wrapper == Wrapper::kFsdp2; }
};

/// Sets what each collective carries, from when it is issued and how it repeats.
void assign_purposes(RankAnalysis& rank);

/// What the traces show, whatever the flags say. Needs the purposes.
Layout recognise_layout(const RankAnalysis& rank, std::optional<int> world_size);

}  // namespace shardwise
