#include "rules/catalogue.hpp"

namespace shardwise {

std::span<const Rule> all_rules() {
  using enum Part;
  constexpr bool kAboutNccl = true;
  constexpr bool kAnyBackend = false;
  static constexpr Rule kRules[] = {
      {"peer-unreachable", nullptr, check_peer_unreachable, 1},
      {"launcher-mismatch", nullptr, check_launcher_mismatch, 0.8},
      {"missing-file", nullptr, check_missing_file, 0.1},
      {"cpu-starved", nullptr, check_cpu_starved, 0.45},
      {"debug-overhead", nullptr, check_debug_overhead, 0.25},
      {"memlock-limit", nullptr, check_memlock_limit, 0.9, kAboutNccl},
      {"ib-disabled", nullptr, check_ib_disabled, 0.9, kAboutNccl},
      {"rdma-libs-missing", nullptr, check_rdma_libs_missing, 0.9, kAboutNccl},
      {"rdma-unusable", nullptr, check_rdma_unusable, 0.9, kAboutNccl},
      {"efa-plugin-missing", nullptr, check_efa_plugin_missing, 0.9, kAboutNccl},
      {"efa-settings-without-efa", nullptr, check_efa_settings_without_efa, 0.02},
      {"hca-filter-mismatch", nullptr, check_hca_filter_mismatch, 0.65, kAboutNccl},
      {"socket-fallback", nullptr, check_socket_fallback, 0.8, kAboutNccl},
      {"wrong-interface", nullptr, check_wrong_interface, 0.85, kAboutNccl},
      {"acs-enabled", nullptr, check_acs_enabled, 0.6, kAboutNccl},
      {"gdr-disabled", nullptr, check_gdr_disabled, 0.6, kAboutNccl},
      {"link-degraded", nullptr, check_link_degraded, 0.5},
      {"link-errors", nullptr, check_link_errors, 0.4, kAboutNccl},
      {"forced-nccl-algo", nullptr, check_forced_nccl_algo, 0.3, kAboutNccl},
      {"p2p-disabled", nullptr, check_p2p_disabled, 0.6, kAboutNccl},
      {"shm-disabled", nullptr, check_shm_disabled, 0.28, kAboutNccl},
      {"shm-too-small", nullptr, check_shm_too_small, 0.1, kAboutNccl},
      {"gloo-backend", nullptr, check_gloo_backend, 0.8},
      {"hosts-disagree", nullptr, check_hosts_disagree, 0.2},
      {"nccl-failure", nullptr, check_nccl_failure, 1},
      {"misspelt-variable", nullptr, check_misspelt_variable, 0.01},
      {"launch-blocking", check_launch_blocking, check_stated_launch_blocking, 0.4, kAnyBackend,
       kHostGap},
      {"dataloader-stall", check_dataloader_stall, check_stated_dataloader_stall, 0.4, kAnyBackend,
       kInput},
      {"recompilation", check_recompilation, nullptr, 0, kAnyBackend, kHostGap},
      {"cpu-offload", check_cpu_offload, check_stated_cpu_offload, 0.45, kAnyBackend, kCopy},
      {"straggler", check_straggler, check_stated_straggler, 0.4, kAnyBackend, kPeerWait},
      {"slow-interconnect", check_slow_interconnect, check_stated_slow_interconnect, 0.7,
       kAnyBackend, kTransfer},
      {"full-shard-across-nodes", check_full_shard_across_nodes,
       check_stated_full_shard_across_nodes, 0.4, kAnyBackend, kTransfer},
      {"sync-every-microbatch", check_sync_every_microbatch, check_stated_sync_every_microbatch,
       0.35, kAnyBackend, kTransfer},
      {"fp32-gather", check_fp32_gather, check_stated_fp32_gather, 0.3, kAnyBackend, kTransfer},
      {"no-auto-wrap", check_no_auto_wrap, check_stated_no_auto_wrap, 0.2, kAnyBackend, kTransfer},
      {"uncompressed-traffic", nullptr, check_uncompressed_traffic, 0.3, kAnyBackend, kTransfer},
      {"small-collectives", check_small_collectives, nullptr, 0, kAnyBackend, kTransfer},
      {"missing-overlap", check_missing_overlap, nullptr, 0, kAnyBackend, kTransfer},
      {"exposed-communication", check_exposed_communication, nullptr, 0, kAnyBackend, kTransfer},
      {"unfused-attention", check_unfused_attention, nullptr, 0, kAnyBackend, kCompute},
      {"fp32-compute", check_fp32_compute, check_stated_fp32_compute, 0.7, kAnyBackend, kCompute},
      {"host-sync", check_host_sync, nullptr, 0, kAnyBackend, kHostGap},
      {"host-bound", check_host_bound, nullptr, 0, kAnyBackend, kHostGap},
      {"regression"},  // It needs two runs, so `compare` reports it.
  };
  return kRules;
}

}  // namespace shardwise
