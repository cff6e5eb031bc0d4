#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "rules/rule_context.hpp"

namespace shardwise {

/// A rule reads facts and judges. Its id also names its file, its page and its tests.
struct Rule {
  std::string_view id;
  std::optional<Finding> (*check)(const RuleContext&);
};

/// In the order in which they run: a rule comes after those whose findings it consults.
std::span<const Rule> all_rules();

std::optional<Finding> check_launch_blocking(const RuleContext& context);
std::optional<Finding> check_dataloader_stall(const RuleContext& context);
std::optional<Finding> check_recompilation(const RuleContext& context);
std::optional<Finding> check_cpu_offload(const RuleContext& context);
std::optional<Finding> check_straggler(const RuleContext& context);
std::optional<Finding> check_slow_interconnect(const RuleContext& context);
std::optional<Finding> check_full_shard_across_nodes(const RuleContext& context);
std::optional<Finding> check_sync_every_microbatch(const RuleContext& context);
std::optional<Finding> check_fp32_gather(const RuleContext& context);
std::optional<Finding> check_no_auto_wrap(const RuleContext& context);
std::optional<Finding> check_small_collectives(const RuleContext& context);
std::optional<Finding> check_missing_overlap(const RuleContext& context);
std::optional<Finding> check_exposed_communication(const RuleContext& context);
std::optional<Finding> check_unfused_attention(const RuleContext& context);
std::optional<Finding> check_fp32_compute(const RuleContext& context);
std::optional<Finding> check_host_sync(const RuleContext& context);
std::optional<Finding> check_host_bound(const RuleContext& context);

}  // namespace shardwise
