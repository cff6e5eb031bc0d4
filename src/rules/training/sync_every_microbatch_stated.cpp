#include <fmt/format.h>

#include "base/text.hpp"
#include "base/units.hpp"
#include "rules/catalogue.hpp"
#include "rules/stated_facts.hpp"

namespace shardwise {

std::optional<Finding> check_stated_sync_every_microbatch(const RuleContext& context) {
  const Job& job = context.job;
  const auto syncs = job.syncs_every_micro_batch.find_value(true);
  const std::optional<int> accumulation = job.accumulation.value();
  if (!syncs || accumulation == 1 || (!accumulation && !syncs->source.is_uncertain) ||
      job.world_size.value() == 1)
    return {};
  const Source& source = syncs->source;
  const auto sync_once = [](predict::Workload& workload) {
    workload.layout.syncs_every_micro_batch = false;
  };
  Finding finding{
      .severity =
          spread_of(job) == Spread::kSeveralNodes ? severity_of(source) : Severity::kSuspect,
      .summary = fmt::format(
          "gradients are reduced after each of {} micro-batches, where once a step would do",
          accumulation ? std::to_string(*accumulation) : "the"),
      .seconds_lost = context.pace.saving(sync_once),
      .evidence = {quoted(source)},
      .fix = contains(source.key, "sync_each")
                 ? fmt::format("set sync_each_batch to false at {}.", place_of(source))
                 : "run every micro-batch but the last inside model.no_sync(); under FSDP2, call "
                   "set_requires_gradient_sync(is_last).",
      .confirm = std::string(kTimeBothWays)};
  if (accumulation) finding.evidence.push_back(quoted(job.accumulation.best()->source));
  if (job.strategy.value() != Strategy::kDdp)
    finding.fix += " Under FSDP1 each rank then holds whole gradients, which costs memory.";
  if (job.strategy.value() == Strategy::kFullShard || context.pace.fits(sync_once) == false) {
    finding.severity = Severity::kNote;
    finding.summary += "; it may be meant, since it saves memory";
    finding.fix =
        "keep it unless 'shardwise plan --no-sync-every-microbatch' shows that the job still fits.";
    finding.seconds_lost.reset();
  } else if (spread_of(job) == Spread::kOneNode) {
    finding.severity = Severity::kNote;
  }
  return finding;
}

}  // namespace shardwise
