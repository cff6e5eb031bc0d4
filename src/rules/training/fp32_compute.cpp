#include <fmt/format.h>

#include "base/secrets.hpp"
#include "rules/catalogue.hpp"

namespace shardwise {

std::optional<Finding> check_fp32_compute(const RuleContext& context) {
  constexpr int kFirstWithTensorCores = 7;
  const Analysis& analysis = context.analysis;
  const int generation = context.job.gpu_generation.value().value_or(0);
  if (!context.on_gpu() || (generation > 0 && generation < kFirstWithTensorCores)) return {};
  const auto time_in = [&](Work work) {
    return analysis.seconds_per_step([&](const Step& step) { return step.work[work]; });
  };
  // Fallback attention computes in fp32 whatever the model's type, and so does its backward pass.
  const double fp32 =
      std::max(0.0, time_in(Work::kMatrixFp32) - 2 * time_in(Work::kFallbackAttention));
  const double tf32 = time_in(Work::kMatrixTf32);
  const double all = fp32 + tf32 + time_in(Work::kMatrixLowPrecision);
  if (fp32 + tf32 <= all / 2) return {};

  // Peak rates differ by 8 to 16 times from fp32 and by 2 from TF32; real kernels gain less.
  const bool is_tf32 = tf32 > fp32;
  const double lost = fp32 * (1 - 1.0 / 3) + tf32 * (1 - 1.0 / 1.7);
  const std::optional<Severity> severity = context.severity(lost, true);
  if (!severity) return {};
  const NamedTime& kernel =
      analysis.ranks.front().timeline->heaviest[is_tf32 ? Work::kMatrixTf32 : Work::kMatrixFp32];
  std::string fix =
      generation == kFirstWithTensorCores
          ? "train under torch.autocast with float16 and a GradScaler (this GPU has no bf16)"
          : "train in bf16, with torch.autocast or FSDP's mixed precision";
  if (!is_tf32 && generation != kFirstWithTensorCores) {
    fix += ", or at least allow TF32: torch.set_float32_matmul_precision(\"high\")";
  }
  return Finding{
      // TF32 already uses the tensor cores, and is a choice more than a fault.
      .severity = is_tf32 ? Severity::kNote : *severity,
      .summary = is_tf32 ? "matrix products run in TF32, which is about half as fast as bf16"
                         : "matrix products run in fp32, without the tensor cores",
      .seconds_lost = lost,
      .evidence = {context.computed(fmt::format("{} kernels such as {} take {}",
                                                is_tf32 ? "TF32" : "fp32", quoted_name(kernel.name),
                                                context.cost(std::max(fp32, tf32))))},
      .fix = fix + ". This changes numerics."};
}

}  // namespace shardwise
