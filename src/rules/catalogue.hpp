#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "rules/rule_context.hpp"

namespace shardwise {

using Check = std::optional<Finding>(const RuleContext&);

/// A rule reads facts and judges. Its id also names its files, its page and its tests.
struct Rule {
  std::string_view id;
  Check* in_traces = nullptr;  ///< runs only where there are traces
  /// On what logs, scripts, listings and flags state. Where a rule has both, they make one finding.
  Check* in_statements = nullptr;
  /// Of a step, by judgement. It orders the findings whose cost is not known, and is never shown.
  double usual_share = 0;
  bool is_about_nccl = false;  ///< and so says nothing of a run that the traces show on CPU
  /// The part of a step that grows, to which the HTML report's timeline leads.
  std::optional<Part> shows_in;
  /// A stated finding otherwise becomes a note where GPU traces show no such cost.
  bool outlives_traces = false;
};

/// In the order in which they run: a rule comes after those whose findings it consults.
std::span<const Rule> all_rules();

Check check_acs_enabled;
Check check_cpu_offload;
Check check_cpu_starved;
Check check_dataloader_stall;
Check check_debug_overhead;
Check check_efa_plugin_missing;
Check check_efa_settings_without_efa;
Check check_exposed_communication;
Check check_forced_nccl_algo;
Check check_fp32_compute;
Check check_fp32_gather;
Check check_full_shard_across_nodes;
Check check_gdr_disabled;
Check check_gloo_backend;
Check check_hca_filter_mismatch;
Check check_host_bound;
Check check_host_sync;
Check check_hosts_disagree;
Check check_ib_disabled;
Check check_launch_blocking;
Check check_launcher_mismatch;
Check check_link_degraded;
Check check_link_errors;
Check check_memlock_limit;
Check check_missing_file;
Check check_missing_overlap;
Check check_misspelt_variable;
Check check_nccl_failure;
Check check_no_auto_wrap;
Check check_p2p_disabled;
Check check_peer_unreachable;
Check check_rdma_libs_missing;
Check check_rdma_unusable;
Check check_recompilation;
Check check_shm_disabled;
Check check_shm_too_small;
Check check_slow_interconnect;
Check check_small_collectives;
Check check_socket_fallback;
Check check_stated_cpu_offload;
Check check_stated_dataloader_stall;
Check check_stated_fp32_compute;
Check check_stated_fp32_gather;
Check check_stated_full_shard_across_nodes;
Check check_stated_launch_blocking;
Check check_stated_no_auto_wrap;
Check check_stated_slow_interconnect;
Check check_stated_straggler;
Check check_stated_sync_every_microbatch;
Check check_straggler;
Check check_sync_every_microbatch;
Check check_uncompressed_traffic;
Check check_unfused_attention;
Check check_wrong_interface;

}  // namespace shardwise
