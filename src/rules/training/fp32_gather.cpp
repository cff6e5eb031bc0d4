#include <fmt/format.h>

#include "analysis/traffic.hpp"
#include "base/statistics.hpp"
#include "base/units.hpp"
#include "rules/catalogue.hpp"

namespace shardwise {
namespace {

/// The share of matrix products that are 16-bit: by kernel names, or else by operators' inputs.
double low_precision_share(const Analysis& analysis) {
  const double kernels = analysis.seconds_per_step([](const Step& s) {
    return s.work[Work::kMatrixFp32] + s.work[Work::kMatrixTf32] +
           s.work[Work::kMatrixLowPrecision];
  });
  if (kernels > 0) {
    return analysis.seconds_per_step([](auto& s) { return s.work[Work::kMatrixLowPrecision]; }) /
           kernels;
  }
  return ratio(analysis.seconds_per_step([](const Step& s) {
    return s.matrix_operators[Dtype::kBf16] + s.matrix_operators[Dtype::kFp16];
  }),
               analysis.seconds_per_step([](const Step& s) { return s.matrix_operators.sum(); }));
}

}  // namespace

std::optional<Finding> check_fp32_gather(const RuleContext& context) {
  const Analysis& analysis = context.analysis;
  const Layout& layout = analysis.layout;
  if (layout.shard_group_size == 0) return {};
  const auto is_weights = [](auto& entry) { return entry.purpose == Purpose::kWeights; };
  const Traffic fp32 = sum_traffic(analysis, [&](auto& entry) {
    return is_weights(entry) && entry.collective->dtype == Dtype::kFp32;
  });
  const double low_precision = low_precision_share(analysis);
  // Under autocast an operator is recorded twice, once with each type, so half is plenty.
  if (fp32.bytes <= sum_traffic(analysis, is_weights).bytes / 2 || low_precision < 0.4) return {};

  const double lost = std::min(fp32.exposed_run(), (fp32.exposed_run() + fp32.hidden) / 2);
  return Finding{
      .severity = context.severity(lost, fp32.is_measured()).value_or(Severity::kNote),
      .summary = "weights are gathered in fp32 and then used in 16 bits: twice the bytes needed",
      .seconds_lost = lost,
      .evidence = {context.computed(fmt::format(
          "{} of fp32 weights are gathered {}, while {} of matrix-product time is 16-bit",
          format_bytes(fp32.bytes), context.per_step(), format_percent(low_precision)))},
      .fix = layout.wrapper == Wrapper::kFsdp2
                 ? "pass mp_policy=MixedPrecisionPolicy(param_dtype=torch.bfloat16, "
                   "reduce_dtype=torch.float32) to fully_shard. Norms then see 16-bit weights too."
                 : "pass mixed_precision=MixedPrecision(param_dtype=torch.bfloat16) to FSDP, or to "
                   "Lightning's FSDPStrategy (2.0.3 to 2.5.6 gather fp32 under 16-mixed and "
                   "bf16-mixed). Norms then see 16-bit weights too."};
}

}  // namespace shardwise
