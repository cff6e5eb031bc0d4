#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace shardwise::testing {

// Model-written scripts, logs and listings, in the shapes that the real tools print.

/// A Slurm script for 8 GPUs on each of `nodes`, with `body` from line 5 on, and then torchrun.
std::string slurm_script(std::string_view body, int nodes = 2, std::string_view arguments = "");

/// What one rank logs: each of `messages`, and then its communicator.
std::string nccl_lines(int node, const std::vector<std::string>& messages, int nodes = 2);
/// The same messages from the first rank of each node.
std::string nccl_log(const std::vector<std::string>& messages, int nodes = 2);
/// `before`, and then the messages with which NCCL settles on a network.
std::vector<std::string> on_sockets(std::vector<std::string> before = {},
                                    std::string_view interface = "eth0");
std::vector<std::string> on_infiniband(std::vector<std::string> before = {},
                                       bool has_gpudirect = true);

/// Ports mlx5_0, mlx5_1, ... at these rates, where zero is a port that is down.
std::string ibstatus(const std::vector<int>& gigabits);
std::string ethtool(std::string_view interface, int megabits);
/// Two GPUs joined by `between`, each at `to_adapter` from the one adapter.
std::string topology(std::string_view between, std::string_view to_adapter);
/// An all-reduce over one rank on each host, whose largest row reaches `bus_gb_s`.
std::string nccl_test(const std::vector<std::string>& hosts, double bus_gb_s);
/// Five steps of the Hugging Face Trainer's bar.
std::string trainer_bar(int seconds_per_step);

}  // namespace shardwise::testing
