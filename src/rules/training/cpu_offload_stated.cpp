#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.hpp"
#include "base/units.hpp"
#include "predict/memory.hpp"
#include "rules/catalogue.hpp"
#include "rules/stated_facts.hpp"

namespace shardwise {

std::optional<Finding> check_stated_cpu_offload(const RuleContext& context) {
  constexpr double kSlowOptimizerShare = 0.25;
  const Job& job = context.job;
  Finding finding{.confirm = std::string(kTimeBothWays)};
  std::vector<std::string> places;
  bool is_certain = false;
  for (const Fact<bool>* fact : {&job.offloads_optimizer, &job.offloads_parameters}) {
    const auto offload = fact->find_value(true);
    if (!offload || std::ranges::count(places, place_of(offload->source)) > 0) continue;
    finding.evidence.push_back(quoted(offload->source));
    places.push_back(place_of(offload->source));
    is_certain |= !offload->source.is_uncertain;
  }
  if (places.empty()) return {};
  finding.summary = job.offloads_parameters.value() == true
                        ? "weights and optimizer live on the host, and cross PCIe in every step"
                        : "the optimizer runs on the CPU, and gradients cross PCIe in every step";
  const auto keep_on_gpu = [](predict::Workload& workload) {
    workload.layout.offloads_optimizer = workload.layout.offloads_parameters = false;
  };
  const std::optional<bool> fits = context.pace.fits(keep_on_gpu);
  if (fits == false) {
    finding.summary += "; the model would not fit without that";
    finding.fix = "keep it, or add GPUs; 'shardwise plan' lists the layouts that fit.";
    return finding;
  }
  const auto* const share = job.optimizer_share.best();
  const bool is_timed = share != nullptr && share->value >= kSlowOptimizerShare;
  finding.severity = is_timed || (is_certain && fits) ? Severity::kCause : Severity::kSuspect;
  finding.seconds_lost = context.pace.saving(keep_on_gpu);
  if (is_timed) finding.evidence.push_back(quoted(share->source));
  if (is_timed && context.pace.step_seconds) {
    finding.seconds_lost = share->value * *context.pace.step_seconds;
    finding.basis = Basis::kMeasured;
  }
  finding.fix =
      fmt::format("turn offloading off at {}. {}", fmt::join(places, " and "),
                  fits ? "The job should then still fit in memory."
                       : "That costs GPU memory: check with 'shardwise plan' that it fits.");
  return finding;
}

}  // namespace shardwise
