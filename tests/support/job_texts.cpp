#include "support/job_texts.hpp"

#include <fmt/format.h>

namespace shardwise::testing {

std::string slurm_script(std::string_view body, int nodes, std::string_view arguments) {
  return fmt::format(
      "#!/bin/bash\n#SBATCH --nodes={} --ntasks-per-node=1\n#SBATCH --gpus-per-node=8\n"
      "#SBATCH --cpus-per-task=96\n{}\n"
      "srun torchrun --nnodes $SLURM_NNODES --nproc-per-node 8 train.py {}\n",
      nodes, body, arguments);
}

std::string nccl_lines(int node, const std::vector<std::string>& messages, int nodes) {
  const std::string prefix = fmt::format("gpu{0}:{1}:{1} [0] NCCL ", node, 100 + node);
  std::string text;
  for (const std::string& message : messages) {
    text += fmt::format("{}{}{}\n", prefix, message.starts_with("WARN") ? "" : "INFO ", message);
  }
  return text +
         fmt::format("{}INFO comm 0x55 rank {} nRanks {} nNodes {} localRanks 8 localRank 0\n",
                     prefix, 8 * node, 8 * nodes, nodes);
}

std::string nccl_log(const std::vector<std::string>& messages, int nodes) {
  std::string text = "NCCL version 2.21.5+cuda12.4\n";
  for (int node = 0; node < nodes; ++node) text += nccl_lines(node, messages, nodes);
  return text;
}

std::vector<std::string> on_sockets(std::vector<std::string> before, std::string_view interface) {
  before.push_back(fmt::format("NET/Socket : Using [0]{}:10.0.0.4<0>", interface));
  before.emplace_back("Using network Socket");
  return before;
}

std::vector<std::string> on_infiniband(std::vector<std::string> before, bool has_gpudirect) {
  before.emplace_back("NET/IB : Using [0]mlx5_0:1/IB [1]mlx5_1:1/IB [RO]; OOB eth0:10.0.0.4<0>");
  before.emplace_back("Using network IB");
  before.push_back(fmt::format("Channel 00/0 : 15[7] -> 0[0] [receive] via NET/IB/0{}",
                               has_gpudirect ? "/GDRDMA" : ""));
  return before;
}

std::string ibstatus(const std::vector<int>& gigabits) {
  std::string text;
  int device = 0;
  for (const int rate : gigabits) {
    text += fmt::format(
        "Infiniband device 'mlx5_{}' port 1 status:\n\tstate:\t\t {}\n\trate:\t\t {} Gb/sec ({})\n"
        "\tlink_layer:\t InfiniBand\n\n",
        device++, rate > 0 ? "4: ACTIVE" : "1: DOWN", rate > 0 ? rate : 10,
        rate == 100 ? "2X HDR" : "4X HDR");
  }
  return text;
}

std::string ethtool(std::string_view interface, int megabits) {
  return fmt::format("Settings for {}:\n\tSpeed: {}Mb/s\n\tDuplex: Full\n", interface, megabits);
}

std::string topology(std::string_view between, std::string_view to_adapter) {
  return fmt::format(
      "\tGPU0\tGPU1\tNIC0\tCPU Affinity\nGPU0\t X \t{0}\t{1}\t0-31\nGPU1\t{0}\t X \t{1}\t0-31\n",
      between, to_adapter);
}

std::string nccl_test(const std::vector<std::string>& hosts, double bus_gb_s) {
  std::string text = "# nThread 1 nGpus 1 minBytes 8 maxBytes 1073741824\n";
  int rank = 0;
  for (const std::string& host : hosts) {
    text +=
        fmt::format("#  Rank {} Group 0 Pid 7 on {} device 0 [0x07] NVIDIA H200\n", rank++, host);
  }
  const std::string result =
      fmt::format("{0:.1f} {1:.2f} {1:.2f} 0", 1073741.824 / bus_gb_s, bus_gb_s);
  return text +
         fmt::format(
             "#  size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n"
             "  8 2 float sum -1 30.1 0.00 0.00 0 30.0 0.00 0.00 0\n"
             "  1073741824 268435456 float sum -1 {0} {0}\n"
             "# Avg bus bandwidth    : 0.5\n",
             result);
}

std::string trainer_bar(int seconds_per_step) {
  std::string text;
  for (int step = 1; step <= 5; ++step) {
    const int elapsed = step * seconds_per_step;
    text += fmt::format("\r  1%|          | {}/500 [{:02}:{:02}<1:00:00, {}.00s/it]", step,
                        elapsed / 60, elapsed % 60, seconds_per_step);
  }
  return text + "\n";
}

}  // namespace shardwise::testing
