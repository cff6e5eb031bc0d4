#include <fmt/format.h>

#include "base/text.hpp"
#include "base/units.hpp"
#include "rules/catalogue.hpp"
#include "rules/stated_facts.hpp"

namespace shardwise {

std::optional<Finding> check_stated_dataloader_stall(const RuleContext& context) {
  // The timer also counts a little work that the GPU hides, so a tenth is not yet a stall.
  constexpr double kStallingShare = 0.2;
  const auto* const share = context.job.data_share.best();
  if (share == nullptr || share->value < kSeriousShare) return {};
  const std::optional<int> workers = context.job.loader_workers.value();
  Finding finding{
      .severity = share->value < kStallingShare ? Severity::kNote : severity_of(share->source),
      .summary = fmt::format("{} of an iteration is spent waiting for its batch",
                             format_percent(share->value)),
      .basis = Basis::kMeasured,
      .evidence = {quoted(share->source)},
      .confirm = "let it log ten more iterations: the first of an epoch always waits",
      .caused_by = context.first_serious({"cpu-starved"})};
  if (context.pace.step_seconds) finding.seconds_lost = share->value * *context.pace.step_seconds;
  finding.fix = !finding.caused_by.empty()
                    ? "give the loader's workers cores of their own first; more workers on the "
                      "same cores will not help."
                    : fmt::format(
                          "raise the loader's workers{}, read from a local disk, and decode or "
                          "tokenise ahead of time.",
                          workers ? fmt::format(" (now {}, at {})", *workers,
                                                place_of(context.job.loader_workers.best()->source))
                                  : "");
  return finding;
}

}  // namespace shardwise
