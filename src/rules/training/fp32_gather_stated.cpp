#include <fmt/format.h>

#include "base/text.hpp"
#include "base/units.hpp"
#include "rules/catalogue.hpp"
#include "rules/stated_facts.hpp"

namespace shardwise {

std::optional<Finding> check_stated_fp32_gather(const RuleContext& context) {
  const Job& job = context.job;
  const auto gather = job.gather_dtype.find_value(Dtype::kFp32);
  const Dtype precision = job.precision.value().value_or(Dtype::kUnknown);
  if (!gather || bytes_per_element(precision) != 2 ||
      job.strategy.value().value_or(Strategy::kDdp) == Strategy::kDdp)
    return {};
  const std::string_view dtype = precision == Dtype::kBf16 ? "torch.bfloat16" : "torch.float16";
  Finding finding{
      .severity = severity_of(gather->source),
      .summary = "FSDP gathers fp32 weights for 16-bit compute: twice the bytes, and more memory",
      .seconds_lost = context.pace.saving(
          [&](predict::Workload& workload) { workload.gather_dtype = precision; }),
      .evidence = {quoted(gather->source)},
      .fix = fmt::format("give FSDP MixedPrecision(param_dtype={}).", dtype),
      .confirm = "after wrapping: print(model.mixed_precision)"};
  if (const auto lightning = job.packages.find("lightning");
      lightning != job.packages.end() && contains(gather->source.key, "precision")) {
    finding.summary = fmt::format(
        "Lightning {} makes {}", *lightning->second.value(),
        "FSDP gather fp32 weights under mixed precision: twice the bytes, and more memory");
    finding.evidence.push_back(quoted(lightning->second.best()->source));
    finding.fix = fmt::format(
        "pass FSDPStrategy(mixed_precision=MixedPrecision(param_dtype={0}, reduce_dtype={0})), or "
        "upgrade to Lightning 2.6.4 or later.",
        dtype);
  }
  return finding;
}

}  // namespace shardwise
