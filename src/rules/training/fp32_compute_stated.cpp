#include <fmt/format.h>

#include "base/text.hpp"
#include "base/units.hpp"
#include "rules/catalogue.hpp"
#include "rules/stated_facts.hpp"

namespace shardwise {

std::optional<Finding> check_stated_fp32_compute(const RuleContext& context) {
  const Job& job = context.job;
  const auto precision = job.precision.find_value(Dtype::kFp32);
  if (!precision) return {};
  const bool uses_tf32 = job.allows_tf32.value() == true ||
                         find_variable(job, "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", is_switched_on);
  const std::string_view half =
      contains(lower_case(job.gpu_name.value().value_or("")), "v100") ? "fp16" : "bf16";
  const Source& source = precision->source;
  const std::string setting =
      source.strength == Strength::kFlag ? fmt::format("train in {}", half)
      : source.strength == Strength::kDefault
          ? fmt::format("add precision=\"{}-mixed\" at {}", half == "fp16" ? "16" : half,
                        place_of(source))
          : fmt::format("ask for {} mixed precision at {}", half, place_of(source));
  Finding finding{
      .severity = uses_tf32 ? Severity::kNote : severity_of(source),
      .summary = uses_tf32 ? "the model trains in TF32, at half the rate of 16 bits"
                           : fmt::format("the model {} in fp32, which leaves the tensor cores idle",
                                         source.is_uncertain ? "seems to train" : "trains"),
      .evidence = {quoted(source)},
      .fix = setting + ". This changes numerics: compare the loss over the first steps.",
      .confirm = "in the model's forward: print(x.dtype, torch.is_autocast_enabled())"};
  if (job.allows_tf32.value() == false)
    finding.evidence.push_back(quoted(job.allows_tf32.best()->source));
  if (!uses_tf32)
    finding.seconds_lost = context.pace.saving(
        [](predict::Workload& w) { w.precision = w.gather_dtype = Dtype::kBf16; });
  return finding;
}

}  // namespace shardwise
