#include "predict/prediction.hpp"

#include <cmath>

#include <fmt/format.h>

#include "base/units.hpp"
#include "predict/collectives.hpp"
#include "predict/compute.hpp"

namespace shardwise::predict {
namespace {

/// Factors by which a healthy run may differ from the model, and the reasons for the large ones.
struct Doubt {
  double compute = 1.25;
  double network = 1.4;
  double offload = 3;
  std::vector<std::string> caveats;
};

Doubt doubt_about(const Workload& workload, const StepTime& time) {
  constexpr int kMostTrustedNodes = 8;
  const Cluster& cluster = workload.cluster;
  const ModelShape& shape = workload.model.shape;
  Doubt doubt;
  const auto widen = [&](std::string caveat) {
    doubt.compute = 1.5;
    doubt.caveats.push_back(std::move(caveat));
  };
  if (cluster.nodes > kMostTrustedNodes) {
    doubt.network = 3;
    doubt.caveats.push_back(
        "Past 8 nodes the figure is uncertain: bandwidth falls with the number of ranks, at a "
        "rate that only a benchmark of this cluster can tell.");
  }
  if (cluster.nodes > 1 && cluster.network == Network::kSocket &&
      !cluster.delivered_bytes_per_second) {
    doubt.network = std::max(doubt.network, 1.6);
    doubt.caveats.push_back(fmt::format("TCP is taken to deliver {}; the host's tuning decides.",
                                        format_link_rate(delivered_link_rate(cluster))));
  }
  if (!cluster.gpu->is_measured) {
    widen(fmt::format("No measured run on the {} backs the compute time.", cluster.gpu->name));
  }
  if (workload.precision == Dtype::kFp32) {
    widen("fp32 is taken without TF32, which would make matrix products several times faster.");
  }
  if (workload.trained_share() < 0.9) {
    widen("No measured run with LoRA or frozen weights backs these figures.");
  }
  if (time.launch > 0.1 * time.total()) {
    widen("The micro-batch is so small that Python sets the pace, which varies by framework.");
  }
  if (attention_flop_share(workload) > 0.3) {
    widen("Attention is much of the work, and newer kernels than those measured may halve it.");
  }
  if (shape.attention_window > 0 && workload.sequence_length > shape.attention_window) {
    widen("Attention is counted in full; the model's sliding window can make it cheaper.");
  }
  if (workload.layout.compression != Compression::kNone) {
    doubt.network = std::max(doubt.network, 2.0);
    doubt.caveats.push_back("The layer's figures are from CPUs: it has not run on a GPU.");
  }
  if (workload.layout.offloads()) {
    doubt.caveats.push_back("Offload is a rough estimate: the host's cores and memory decide it.");
  }
  return doubt;
}

}  // namespace

double usable_memory_bytes(const Gpu& gpu) { return gpu.memory_bytes - 1.5 * kBytesPerGibibyte; }

Fit judge_fit(double peak_bytes, const Gpu& gpu) {
  const double usable = usable_memory_bytes(gpu);
  if (peak_bytes <= 0.9 * usable) return Fit::kRoomy;
  if (peak_bytes <= usable) return Fit::kTight;
  return peak_bytes <= 1.3 * usable ? Fit::kUnlikely : Fit::kNo;
}

Outcome<Prediction> predict_step(const Workload& workload, const Constants& constants) {
  if (std::optional<Refusal> refusal = check_workload(workload)) return *refusal;
  if (!workload.cluster.gpu) return workload.cluster.gpu.refusal();

  Prediction prediction{.time = simulate_step(workload, constants)};
  prediction.step_seconds = prediction.time.total();
  Doubt doubt = doubt_about(workload, prediction.time);
  const auto step_with = [&](double power) {
    const StepTime time = simulate_step(workload, constants, std::pow(doubt.network, power));
    const double on_gpu = time.total() - time.data_parallel - time.offload;
    return on_gpu * std::pow(doubt.compute, power) + time.data_parallel +
           time.offload * std::pow(doubt.offload, power);
  };
  prediction.fastest_step_seconds = step_with(-1);
  prediction.slowest_step_seconds = step_with(1);
  prediction.caveats = std::move(doubt.caveats);

  prediction.tokens_per_second_per_gpu =
      workload.tokens_per_step() / workload.cluster.world_size() / prediction.step_seconds;
  prediction.mfu =
      prediction.tokens_per_second_per_gpu * model_flops_per_token(workload) / peak_flops(workload);
  prediction.memory = peak_memory(workload, constants);
  prediction.fit = judge_fit(prediction.memory.total(), *workload.cluster.gpu);
  prediction.inter_node_bytes = inter_node_bytes(workload);
  prediction.assumptions = workload.assumptions;
  if (workload.cluster.nodes == 1) {
    std::erase_if(prediction.assumptions, [](const Assumption& made) {
      return made.input == Assumed::kNetwork || made.input == Assumed::kLinkRate;
    });
  }
  return prediction;
}

}  // namespace shardwise::predict
