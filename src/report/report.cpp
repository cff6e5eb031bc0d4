#include "report/report.hpp"

#include <algorithm>

#include "analysis/link_rate.hpp"
#include "rules/contradictions.hpp"
#include "rules/coverage.hpp"
#include "rules/judge.hpp"

namespace shardwise {
namespace {

Verdict reach_verdict(const Report& report) {
  const auto has = [&](Severity severity) {
    return std::any_of(report.findings.begin(), report.findings.end(),
                       [&](const Finding& finding) { return finding.severity == severity; });
  };
  if (has(Severity::kCause)) return Verdict::kCause;
  if (has(Severity::kSuspect)) return Verdict::kSuspect;
  return shows_health(report.analysis) ? Verdict::kHealthy : Verdict::kInconclusive;
}

}  // namespace

Report diagnose(Job job) {
  Report report{.job = std::make_unique<const Job>(std::move(job))};
  report.analysis = analyse(*report.job);
  report.collectives = tabulate_collectives(report.analysis);
  if (const auto link = measure_link_between_nodes(report.analysis); link && link->is_telling()) {
    report.link_bytes_per_second = link->typical;
  }
  report.findings = judge(*report.job, report.analysis);
  report.unchecked = find_unchecked(report.analysis);
  report.warnings = report.job->warnings;
  for (std::string& warning : find_contradictions(*report.job, report.analysis)) {
    report.warnings.push_back(std::move(warning));
  }
  std::ranges::move(find_trace_doubts(report.analysis), std::back_inserter(report.warnings));
  report.verdict = reach_verdict(report);
  return report;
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
