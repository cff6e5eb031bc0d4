#include "support/simulated_job.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace shardwise::testing {
namespace {

constexpr int kComputeStream = 7;
constexpr int kCommunicationStream = 20;
constexpr int kGlooThread = 200;

std::vector<int> members_with(int rank, int size, int stride) {
  const int first = rank / (size * stride) * size * stride + rank % stride;
  std::vector<int> members(static_cast<size_t>(size));
  for (int i = 0; i < size; ++i) members[static_cast<size_t>(i)] = first + i * stride;
  return members;
}

}  // namespace

Time::Time(double usual, const std::vector<int>& odd_ranks, double odd)
    : of([=](int rank) { return std::ranges::count(odd_ranks, rank) > 0 ? odd : usual; }) {}

SimulatedJob::SimulatedJob(Cluster cluster) : cluster_(cluster), ranks_(cluster.ranks) {}

void SimulatedJob::emit(int rank, const std::string& category, const std::string& name, int track,
                        double start, double end, const std::string& arguments) {
  const bool on_device = track == kComputeStream || track == kCommunicationStream;
  const int node = rank / cluster_.ranks_per_node;
  ranks_[rank].events += fmt::format(
      R"(  {{
    "ph": "X", "cat": "{}", "name": "{}", "pid": {}, "tid": {},
    "ts": {:.3f}, "dur": {:.3f}, "args": {{{}}}
  }},
)",
      category, name, on_device ? rank % cluster_.ranks_per_node : 4000 + rank, track,
      start + node * cluster_.clock_skew_us, end - start, arguments);
}

void SimulatedJob::range(const std::string& name, const Body& body, const std::string& arguments) {
  std::vector<double> starts;
  for (Rank& rank : ranks_) starts.push_back(rank.host++);
  body();
  for (int r = 0; r < cluster_.ranks; ++r) {
    emit(r, name.starts_with("aten::") ? "cpu_op" : "user_annotation", name, host_thread_,
         starts[r], ++ranks_[r].host, arguments);
  }
}

void SimulatedJob::steps(int count, const std::function<void(int)>& body) {
  for (int i = 0; i < count; ++i)
    range(fmt::format("ProfilerStep#{}", step_number_++), [&] { body(i); });
}

void SimulatedJob::backward(const Body& body) {
  ++host_thread_;
  range("autograd::engine::evaluate_function: MmBackward0", body);
  --host_thread_;
}

void SimulatedJob::optimizer() {
  for (Rank& rank : ranks_) rank.compute = std::max(rank.compute, rank.communication);
  range("Optimizer.step#AdamW.step", [&] { kernel(200, "multi_tensor_apply_kernel"); });
}

void SimulatedJob::finish_launch(int rank, double kernel_end) {
  double& host = ranks_[rank].host;
  const double end = cluster_.blocking_launches ? kernel_end + 2 : host + cluster_.launch_us;
  emit(rank, "cuda_runtime", "cudaLaunchKernel", host_thread_, host, end,
       fmt::format(R"("correlation": {})", correlation_));
  host = end;
}

void SimulatedJob::launch(int rank, const std::string& category, const std::string& name,
                          double time_us) {
  Rank& state = ranks_[rank];
  if (cluster_.on_cpu) {
    state.host += time_us;
    return;
  }
  const double start = std::max(state.compute, state.host + cluster_.launch_us);
  state.compute = start + time_us;
  emit(rank, category, name, kComputeStream, start, state.compute,
       fmt::format(R"("correlation": {})", correlation_));
  finish_launch(rank, state.compute);
}

void SimulatedJob::kernel(const Time& time, const std::string& name) {
  ++correlation_;
  range("aten::linear", [&] {
    for (int r = 0; r < cluster_.ranks; ++r) launch(r, "kernel", name, time.of(r));
  });
}

void SimulatedJob::copy(const std::string& direction, double time_us) {
  ++correlation_;
  for (int r = 0; r < cluster_.ranks; ++r) launch(r, "gpu_memcpy", "Memcpy " + direction, time_us);
}

void SimulatedJob::all_reduce_over_gloo(double transfer_us, const std::string& shapes) {
  const double end = std::ranges::max(ranks_, {}, &Rank::host).host + transfer_us;
  for (int r = 0; r < cluster_.ranks; ++r) {
    emit(r, "user_annotation", "gloo:all_reduce", kGlooThread, ranks_[r].host, end, shapes);
    ranks_[r].host = end;
  }
}

void SimulatedJob::collective(const Exchange& exchange) {
  ++correlation_;
  const int size = exchange.group_size > 0 ? exchange.group_size : cluster_.ranks;
  const auto whole = static_cast<std::int64_t>(exchange.elements);
  const std::int64_t in = exchange.name == "_allgather_base" ? whole / size : whole;
  const std::int64_t out = exchange.name == "_reduce_scatter_base" ? whole / size : whole;
  const std::string shapes = fmt::format(
      R"("Input type": ["c10::{}"], "Input Dims": {})", exchange.dtype,
      in == out ? fmt::format("[[[{}]], []]", in) : fmt::format("[[{}], [{}], []]", out, in));
  if (cluster_.on_cpu) return all_reduce_over_gloo(exchange.transfer_us, shapes);
  range(
      "c10d::" + exchange.name + "_",
      [&] {
        std::vector<double> arrivals;
        for (const Rank& rank : ranks_) {
          // An overlapped gather is a prefetch, which does not wait for compute.
          const bool is_prefetch = exchange.overlaps && in < out;
          arrivals.push_back(
              std::max({rank.host + cluster_.launch_us, rank.communication,
                        is_prefetch ? rank.compute - exchange.transfer_us : rank.compute}));
        }
        for (int r = 0; r < cluster_.ranks; ++r) {
          const std::vector<int> members = members_with(r, size, exchange.stride);
          double end = 0;
          for (const int member : members)
            end = std::max(end, arrivals[member] + exchange.transfer_us);
          std::string arguments = fmt::format(R"("correlation": {})", correlation_);
          if (cluster_.records_groups) {
            arguments += fmt::format(
                R"(, "Collective name": "{}", "In msg nelems": {}, "Out msg nelems": {}, "dtype": "{}",)"
                R"( "Group size": {}, "Process Group Name": "{}x{}", "Process Group Ranks": "[{}]")",
                exchange.name, in, out, exchange.dtype, size, size, exchange.stride,
                fmt::join(members, ", "));
          }
          emit(r, "kernel", "ncclDevKernel_Generic(ncclDevComm*)", kCommunicationStream,
               arrivals[r], end, arguments);
          ranks_[r].communication = end;
          if (!exchange.overlaps || in < out) ranks_[r].compute = std::max(ranks_[r].compute, end);
          finish_launch(r, end);
        }
      },
      shapes);
}

void SimulatedJob::pause(const std::string& name, const Time& time) {
  range(name, [&] {
    for (int r = 0; r < cluster_.ranks; ++r) ranks_[r].host += time.of(r);
  });
}

void SimulatedJob::load(const Time& time) {
  pause("enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__", time);
}

void SimulatedJob::synchronise() {
  range("aten::item", [&] {
    for (int r = 0; r < cluster_.ranks; ++r) {
      const double end = std::max(ranks_[r].host, ranks_[r].compute) + 1;
      emit(r, "cuda_runtime", "cudaStreamSynchronize", host_thread_, ranks_[r].host, end);
      ranks_[r].host = end;
    }
  });
}

std::string SimulatedJob::trace(int rank) const {
  const std::string gpu =
      fmt::format(R"({{"name": "NVIDIA H100", "totalGlobalMem": {:.0f}, "computeMajor": 9}})",
                  cluster_.gpu_memory_bytes);
  return fmt::format(
      R"({{
  "schemaVersion": 1,
  "deviceProperties": [{}],
  "distributedInfo": {{"backend": "{}", "rank": {}, "world_size": {}}},
  "traceEvents": [
{}  {{"name": "Record Window End", "ph": "i", "s": "g", "pid": "", "tid": "", "ts": 0}}
  ],
  {}"traceName": "trace.json"
}}
)",
      fmt::join(std::vector(cluster_.ranks_per_node, gpu), ", "), cluster_.on_cpu ? "gloo" : "nccl",
      rank, cluster_.ranks, ranks_[rank].events,
      cluster_.records_hosts
          ? fmt::format(R"("host_name": "node{}", )", rank / cluster_.ranks_per_node)
          : "");
}

NamedFiles SimulatedJob::files(const std::vector<int>& ranks) const {
  NamedFiles files;
  for (const int rank : ranks.empty() ? members_with(0, cluster_.ranks, 1) : ranks) {
    files.emplace_back(fmt::format("rank{}.json", rank), trace(rank));
  }
  return files;
}

void FsdpStep::micro_batch(SimulatedJob& job, int ranks) const {
  const auto exchange = [&](const char* name, const std::string& dtype) {
    job.collective({name, elements, transfer_us, dtype, shard_size, 1, overlaps});
  };
  for (int unit = 0; unit < units; ++unit) {
    job.forward("FSDP::pre_forward (block)", [&] { exchange("_allgather_base", gather_dtype); });
    job.kernel(10'000);
  }
  job.backward([&] {
    for (int unit = 0; unit < units; ++unit) {
      if (reshards && units > 1) exchange("_allgather_base", gather_dtype);
      job.kernel(10'000);
      exchange("_reduce_scatter_base", "BFloat16");
      if (shard_size == 0 || shard_size >= ranks) continue;
      job.collective({"allreduce", elements / shard_size, transfer_us, "BFloat16",
                      ranks / shard_size, shard_size, overlaps});
    }
  });
}

void ddp_micro_batch(SimulatedJob& job, double transfer_us, bool syncs) {
  job.forward("DistributedDataParallel.forward", [&] { job.kernel(10'000); });
  job.backward([&] {
    for (int bucket = 0; bucket < 2; ++bucket) {
      job.kernel(10'000);
      if (syncs) job.collective({.transfer_us = transfer_us, .overlaps = true});
    }
  });
}

}  // namespace shardwise::testing
