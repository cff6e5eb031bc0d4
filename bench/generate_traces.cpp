// Writes synthetic Kineto traces of an FSDP job, of any size, for the scaling benchmark. Rank 1 is
// late in every step, so that the benchmark can check the answer too.
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

#include <fmt/format.h>
#include <fmt/os.h>

namespace {

constexpr int kLayers = 32;
constexpr int kKernelsPerLayer = 12;
constexpr std::int64_t kLateMicroseconds = 100'000;

class TraceWriter {
 public:
  TraceWriter(const std::string& path, int rank, int ranks)
      : file_(fmt::output_file(path, fmt::buffer_size = 1 << 20)), rank_(rank), ranks_(ranks) {}

  void write(int steps) {
    file_.print(R"({{"schemaVersion": 1, "host_name": "node{}",
  "distributedInfo": {{"backend": "nccl", "rank": {}, "world_size": {}}},
  "traceEvents": [
)",
                rank_ / 8, rank_, ranks_);
    for (int number = 0; number < steps; ++number) step(number);
    file_.print(R"(  {{"name": "Record Window End", "ph": "i", "ts": {}}}]}})", now_);
  }

 private:
  void event(std::string_view category, std::string_view name, int track, std::int64_t start,
             std::int64_t duration, std::string_view arguments = "") {
    file_.print(R"(  {{
    "ph": "X", "cat": "{}", "name": "{}", "pid": {}, "tid": {},
    "ts": {}.125, "dur": {}.000,
    "args": {{"External id": {}, "correlation": {}{}}}
  }},
)",
                category, name, track < 100 ? rank_ % 8 : 100, track, start, duration, correlation_,
                correlation_, arguments);
  }

  void launch(std::string_view name, int stream, std::int64_t duration,
              std::string_view arguments) {
    ++correlation_;
    event("cuda_runtime", "cudaLaunchKernel", thread_, now_ + 2, 3);
    event("kernel", name, stream, now_ + 6, duration, arguments);
    file_.print(
        R"(  {{"ph": "f", "id": {}, "pid": 0, "tid": {}, "ts": {}, "cat": "ac2g", "name": "ac2g"}},
)",
        correlation_, stream, now_ + 6);
    now_ += duration + 7;
  }

  void collective(std::string_view name, std::int64_t wait) {
    launch("ncclDevKernel_Generic(ncclDevComm*)", 20, 60 + wait,
           fmt::format(
               R"(, "Collective name": "{}", "In msg nelems": 4194304, "Out msg nelems": 4194304,)"
               R"( "dtype": "BFloat16", "Group size": {}, "Process Group Name": "0")",
               name, ranks_));
  }

  void layer() {
    for (int i = 0; i < kKernelsPerLayer; ++i) {
      event("cpu_op", "aten::linear", thread_, now_, 6);
      event("cpu_op", "aten::mm", thread_, now_ + 1, 4,
            R"(, "Input type": ["c10::BFloat16"], "Input Dims": [[8192, 4096], [4096, 4096]])");
      launch("sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n", 7, 200, R"(, "stream": 7)");
    }
  }

  void step(int number) {
    const std::int64_t start = now_;
    if (rank_ == 1) now_ += kLateMicroseconds;
    for (int i = 0; i < kLayers; ++i) {
      event("user_annotation", "FSDP::pre_forward (layer)", thread_, now_, 5);
      collective("_allgather_base", i == 0 && rank_ != 1 && ranks_ > 1 ? kLateMicroseconds : 0);
      layer();
    }
    const std::int64_t backward = now_;
    ++thread_;
    for (int i = 0; i < kLayers; ++i) {
      collective("_allgather_base", 0);
      layer();
      collective("_reduce_scatter_base", 0);
    }
    event("cpu_op", "autograd::engine::evaluate_function: MmBackward0", thread_--, backward,
          now_ - backward);
    event("user_annotation", "Optimizer.step#AdamW.step", thread_, now_, 6);
    launch("multi_tensor_apply_kernel", 7, 900, "");
    event("user_annotation", fmt::format("ProfilerStep#{}", number), thread_, start, now_ - start);
  }

  fmt::ostream file_;
  int rank_;
  int ranks_;
  int thread_ = 100;
  std::int64_t now_ = 4'458'676'416'788;
  std::int64_t correlation_ = 0;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) {
    fmt::print(stderr,
               "usage: generate_traces FOLDER RANKS STEPS   (a step is about 0.8 MB a rank)\n");
    return 2;
  }
  const int ranks = std::stoi(argv[2]);
  for (int rank = 0; rank < ranks; ++rank) {
    TraceWriter(fmt::format("{}/rank{}.json", argv[1], rank), rank, ranks)
        .write(std::stoi(argv[3]));
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "generate_traces: %s\n", error.what());
  return 1;
}
