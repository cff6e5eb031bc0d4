#include "report/report.hpp"

#include <algorithm>

#include "analysis/link_rate.hpp"
#include "rules/contradictions.hpp"
#include "rules/coverage.hpp"
#include "rules/judge.hpp"
#include "rules/stated_coverage.hpp"

namespace shardwise {

std::optional<Verdict> worst_verdict(const std::vector<Finding>& findings) {
  if (std::ranges::count(findings, Severity::kCause, &Finding::severity) > 0)
    return Verdict::kCause;
  return std::ranges::any_of(findings, &Finding::is_serious) ? std::optional(Verdict::kSuspect)
                                                             : std::nullopt;
}

Report diagnose(Job job) {
  Report report{.job = std::make_unique<const Job>(std::move(job))};
  report.analysis = analyse(*report.job);
  report.collectives = tabulate_collectives(report.analysis);
  if (const auto link = measure_link_between_nodes(report.analysis); link && link->is_telling()) {
    report.link_bytes_per_second = link->typical;
  }
  report.pace = measure_pace(*report.job);
  const Pace& pace = report.pace;
  report.findings = judge(*report.job, report.analysis, pace);
  if (!report.link_bytes_per_second && pace.measured_rate)
    report.link_bytes_per_second = pace.measured_rate->value;
  if (!report.link_bytes_per_second &&
      std::ranges::count(report.findings, "slow-interconnect", &Finding::rule) > 0) {
    report.link_bytes_per_second = pace.implied_rate;
  }
  report.unchecked = report.has_traces()
                         ? find_unchecked(report.analysis, !report.job->nccl_hosts.empty())
                         : find_unchecked_without_traces(*report.job, pace);
  report.warnings = report.job->warnings;
  for (std::string& warning : find_contradictions(*report.job, report.analysis)) {
    report.warnings.push_back(std::move(warning));
  }
  std::ranges::move(find_trace_doubts(report.analysis), std::back_inserter(report.warnings));
  const bool is_healthy = report.has_traces() ? shows_health(report.analysis) : pace.is_on_pace;
  report.verdict = worst_verdict(report.findings)
                       .value_or(is_healthy ? Verdict::kHealthy : Verdict::kInconclusive);
  return report;
}

std::optional<double> Report::step_seconds() const {
  if (analysis.median_step_seconds) return analysis.median_step_seconds;
  return pace.times_last_micro_batch ? std::nullopt : pace.step_seconds;
}

std::optional<double> Report::costed_step_seconds() const {
  return has_traces() && analysis.has_steps ? analysis.step_seconds() : pace.step_seconds;
}

std::optional<double> Report::step_seconds_without(const Finding& finding) const {
  const std::optional<double> step = costed_step_seconds();
  if (!step || !(finding.seconds_lost > 0) || *finding.seconds_lost >= *step) return {};
  return *step - *finding.seconds_lost;
}

StepHistory Report::step_history() const {
  StepHistory traced;
  if (analysis.has_steps) {
    for (const StepAnalysis& step : analysis.ranks.front().steps)
      traced.seconds.push_back(to_seconds(step.step->span.length()));
  }
  return traced.seconds.size() > job->step_history.seconds.size() ? traced : job->step_history;
}

std::optional<Strategy> Report::strategy() const {
  return job->strategy.value() ? job->strategy.value() : analysis.layout.strategy;
}

std::optional<int> Report::tensor_parallel() const {
  const int shown = analysis.layout.tensor_parallel;
  return job->tensor_parallel.value() || shown == 0 ? job->tensor_parallel.value() : shown;
}

std::vector<const RankAnalysis*> Report::all_ranks() const {
  std::vector<const RankAnalysis*> ranks;
  for (const auto* list : {&analysis.ranks, &analysis.set_aside}) {
    for (const RankAnalysis& rank : *list) ranks.push_back(&rank);
  }
  std::sort(ranks.begin(), ranks.end(), [](auto* a, auto* b) { return a->timeline < b->timeline; });
  return ranks;
}

std::string_view name_of(Verdict verdict) {
  return EnumArray<Verdict, std::string_view>{"cause", "suspect", "healthy",
                                              "inconclusive"}[verdict];
}

std::string_view name_of(Severity severity) {
  if (severity == Severity::kCause) return "cause";
  return severity == Severity::kSuspect ? "suspect" : "note";
}

std::string_view name_of(Basis basis) {
  return basis == Basis::kMeasured ? "measured" : "estimated";
}

std::string_view name_of(InputStatus status) {
  if (status == InputStatus::kRead) return "read";
  return status == InputStatus::kPartial ? "partial" : "skipped";
}

std::string_view name_of(Part part) {
  return EnumArray<Part, std::string_view>{"compute",   "transfer",   "transfer_or_wait",
                                           "peer_wait", "input_wait", "copy",
                                           "host_gap"}[part];
}

}  // namespace shardwise
