#include <fmt/format.h>

#include "base/units.hpp"
#include "rules/catalogue.hpp"

namespace shardwise {

std::optional<Finding> check_cpu_offload(const RuleContext& context) {
  const Analysis& analysis = context.analysis;
  if (!context.on_gpu() || !analysis.has_steps) return {};
  // Batches only go to the GPU, and a checkpoint leaves it in one step only.
  const double least_copying = 0.01 * analysis.step_seconds();
  const double steps_copying_both_ways = analysis.per_step([&](const Step& step) {
    const Nanos lesser = std::min(step.copies_to_host.time, step.copies_to_device.time);
    return to_seconds(lesser) >= least_copying ? 1.0 : 0.0;
  });
  if (steps_copying_both_ways < 0.75) return {};

  const double on_host = analysis.seconds_per_step([](const Step& s) { return s.optimizer_host; });
  const double on_device =
      analysis.seconds_per_step([](const Step& s) { return s.optimizer_compute; });
  const bool optimizer_is_on_cpu = on_host > least_copying && on_device < 0.02 * on_host;
  const double optimizer_idle =
      optimizer_is_on_cpu ? analysis.mean_by_phase[Phase::kOptimizer][Part::kHostGap] : 0;
  const double lost = analysis.mean[Part::kCopy] + optimizer_idle;
  const std::optional<Severity> severity = context.severity(lost, optimizer_is_on_cpu);
  if (!severity) return {};

  const double out = analysis.seconds_per_step([](const Step& s) { return s.copies_to_host.time; });
  const double in =
      analysis.seconds_per_step([](const Step& s) { return s.copies_to_device.time; });
  Finding finding{
      .severity = *severity,
      .summary =
          optimizer_is_on_cpu
              ? "training state is offloaded, and the GPU waits for copies and a CPU optimizer"
              : "much data leaves the GPU and returns in every step, as offloading makes it",
      .seconds_lost = lost,
      .basis = Basis::kMeasured,
      .evidence = {context.computed(fmt::format(
          "copies take {} a step to the host and {} back, and nothing else runs during {} of them",
          format_seconds(out), format_seconds(in), format_seconds(analysis.mean[Part::kCopy])))},
      .fix =
          "turn offloading off if the state fits in GPU memory (FSDP1: cpu_offload; FSDP2: "
          "offload_policy; DeepSpeed: offload_optimizer, offload_param). If it does not, shard "
          "over more GPUs, or raise OMP_NUM_THREADS, which torchrun sets to 1.",
      .confirm = "look for the setting: grep -rniE 'offload|save_on_cpu' SCRIPT_AND_CONFIGS"};
  if (optimizer_is_on_cpu) {
    finding.evidence.push_back(context.computed(
        fmt::format("the optimizer's step takes {} and launches next to nothing on the GPU",
                    format_seconds(on_host))));
  }
  return finding;
}

}  // namespace shardwise
