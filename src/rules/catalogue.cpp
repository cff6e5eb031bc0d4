#include "rules/catalogue.hpp"

namespace shardwise {

std::span<const Rule> all_rules() {
  static constexpr Rule kRules[] = {
      {"launch-blocking", check_launch_blocking},
      {"dataloader-stall", check_dataloader_stall},
      {"recompilation", check_recompilation},
      {"cpu-offload", check_cpu_offload},
      {"straggler", check_straggler},
      {"slow-interconnect", check_slow_interconnect},
      {"full-shard-across-nodes", check_full_shard_across_nodes},
      {"sync-every-microbatch", check_sync_every_microbatch},
      {"fp32-gather", check_fp32_gather},
      {"no-auto-wrap", check_no_auto_wrap},
      {"small-collectives", check_small_collectives},
      {"missing-overlap", check_missing_overlap},
      {"exposed-communication", check_exposed_communication},
      {"unfused-attention", check_unfused_attention},
      {"fp32-compute", check_fp32_compute},
      {"host-sync", check_host_sync},
      {"host-bound", check_host_bound},
  };
  return kRules;
}

}  // namespace shardwise
