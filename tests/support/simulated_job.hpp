#pragma once

#include <functional>
#include <string>
#include <vector>

#include "support/scratch.hpp"

namespace shardwise::testing {

inline constexpr const char* kBf16Kernel = "sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n";

/// Microseconds, which may depend on the rank.
struct Time {
  Time(double all_ranks) : of([all_ranks](int) { return all_ranks; }) {}  // NOLINT: implicit
  Time(double usual, const std::vector<int>& odd_ranks, double odd);
  std::function<double(int)> of;
};

struct Cluster {
  int ranks = 4;
  int ranks_per_node = 4;
  double clock_skew_us = 0;  ///< each node's clock is this far ahead of the one before
  double launch_us = 5;
  bool blocking_launches = false;
  bool records_groups = true;  ///< as from 2024; otherwise only shapes
  bool records_hosts = true;
  double gpu_memory_bytes = 80e9;
  bool on_cpu = false;  ///< operators run on the host, and all-reduces over Gloo
};

struct Exchange {
  std::string name =
      "allreduce";         ///< or "_allgather_base", "_reduce_scatter_base", "alltoall", "send"
  double elements = 25e6;  ///< in the whole buffer
  double transfer_us = 1000;
  std::string dtype = "BFloat16";
  int group_size = 0;  ///< zero for all ranks
  int stride = 1;
  bool overlaps = false;  ///< compute goes on beside it
};

/// Plays a training loop on simulated GPUs, and writes the traces that Kineto would. Each rank has
/// a host, a compute stream and a communication stream, and a collective starts to move data when
/// its last member arrives. So the true figures are known.
class SimulatedJob {
 public:
  using Body = std::function<void()>;
  explicit SimulatedJob(Cluster cluster = {});

  /// `count` marked steps. The body gets the index of each.
  void steps(int count, const std::function<void(int)>& body);
  void range(const std::string& name, const Body& body, const std::string& arguments = "");
  void forward(const std::string& wrapper_range, const Body& body) { range(wrapper_range, body); }
  void backward(const Body& body);
  /// Waits for collectives in flight, then runs one short kernel.
  void optimizer();

  void kernel(const Time& time, const std::string& name = kBf16Kernel);
  void copy(const std::string& direction, double time_us);
  void collective(const Exchange& exchange);
  /// The host spends time in a range, and launches nothing.
  void pause(const std::string& name, const Time& time);
  void load(const Time& time);
  /// The host waits for the compute stream, as .item() makes it.
  void synchronise();

  std::string trace(int rank) const;
  /// The traces of `ranks`, or of all.
  NamedFiles files(const std::vector<int>& ranks = {}) const;

 private:
  struct Rank {
    double host = 1000;
    double compute = 0;
    double communication = 0;
    std::string events;
  };

  void emit(int rank, const std::string& category, const std::string& name, int track, double start,
            double end, const std::string& arguments = "");
  void launch(int rank, const std::string& category, const std::string& name, double time_us);
  void finish_launch(int rank, double kernel_end);
  void all_reduce_over_gloo(double transfer_us, const std::string& shapes);

  Cluster cluster_;
  std::vector<Rank> ranks_;
  int host_thread_ = 100;
  int correlation_ = 0;
  int step_number_ = 5;
};

/// A micro-batch of FSDP2 over `units` blocks of 10 ms each way.
struct FsdpStep {
  int units = 4;
  double transfer_us = 500;
  double elements = 25e6;
  std::string gather_dtype = "BFloat16";
  bool overlaps = true;
  bool reshards = true;
  int shard_size = 0;  ///< below the number of ranks, replicas all-reduce too

  void micro_batch(SimulatedJob& job, int ranks = 0) const;
};

/// DDP's forward and backward pass, 10 ms and 20 ms, with two buckets.
void ddp_micro_batch(SimulatedJob& job, double transfer_us = 500, bool syncs = true);

}  // namespace shardwise::testing
