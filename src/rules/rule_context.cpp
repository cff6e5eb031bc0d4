#include "rules/rule_context.hpp"

#include <fmt/format.h>

#include "base/statistics.hpp"
#include "base/units.hpp"

namespace shardwise {

const Finding* RuleContext::serious(std::string_view rule) const {
  for (const Finding& finding : earlier) {
    if (finding.rule == rule && finding.is_serious()) return &finding;
  }
  return nullptr;
}

std::string RuleContext::first_serious(std::initializer_list<std::string_view> rules) const {
  const auto* const found =
      std::ranges::find_if(rules, [&](auto rule) { return serious(rule) != nullptr; });
  return found != rules.end() ? std::string(*found) : "";
}

std::string RuleContext::cause_of_slow_link() const {
  if (const Finding* slow = serious("straggler"); slow != nullptr && slow->is_about_a_link)
    return slow->rule;
  return first_serious({"wrong-interface", "rdma-unusable", "link-errors", "socket-fallback",
                        "ib-disabled", "rdma-libs-missing", "hca-filter-mismatch", "gdr-disabled",
                        "link-degraded", "acs-enabled", "gloo-backend", "forced-nccl-algo"});
}

std::optional<Strategy> RuleContext::strategy() const {
  return job.strategy.value() ? job.strategy.value() : analysis.layout.strategy;
}

double RuleContext::share(double seconds) const { return ratio(seconds, analysis.step_seconds()); }

std::optional<Severity> RuleContext::severity(double seconds_lost, bool is_proven) const {
  if (share(seconds_lost) < kNotableShare) return {};
  if (share(seconds_lost) < kSeriousShare) return Severity::kNote;
  return is_proven ? Severity::kCause : Severity::kSuspect;
}

std::string_view RuleContext::per_step() const {
  return analysis.has_steps ? "a step" : "in the trace";
}

std::string RuleContext::cost(double seconds) const {
  return fmt::format("{} {} ({})", format_seconds(seconds), per_step(),
                     format_percent(share(seconds)));
}

Evidence RuleContext::computed(std::string text, std::optional<int> rank) const {
  const Timeline* source = analysis.ranks.front().timeline;
  for (const RankAnalysis& candidate : analysis.ranks) {
    if (rank && candidate.timeline->rank == rank) source = candidate.timeline;
  }
  return {source->paths.front(), std::move(text)};
}

}  // namespace shardwise
