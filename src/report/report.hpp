#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analysis/traffic.hpp"
#include "report/comparison.hpp"
#include "rules/finding.hpp"
#include "rules/pace.hpp"

namespace shardwise {

enum class Verdict : std::uint8_t {
  kCause,
  kSuspect,
  kHealthy,
  kInconclusive,  ///< nothing was found, but the input does not show that all is well
  kCount
};

/// Everything that any output format shows. Its strings may hold users' text, which each format
/// must pass through `safe_to_show`.
struct Report {
  std::unique_ptr<const Job> job;
  Analysis analysis;
  Pace pace;
  std::vector<CollectiveRow> collectives;
  /// What the link between nodes delivered, as traces or a benchmark measure it, or as the slowness
  /// implies.
  std::optional<double> link_bytes_per_second;
  std::vector<Finding> findings;
  std::vector<Unchecked> unchecked;
  std::vector<std::string> warnings;
  Verdict verdict = Verdict::kInconclusive;
  std::optional<Comparison> comparison;

  bool has_traces() const { return !job->timelines.empty(); }
  /// The median, from the traces or else from a log or a flag.
  std::optional<double> step_seconds() const;
  /// What a finding's cost is a share of.
  std::optional<double> costed_step_seconds() const;
  /// How long a step would take without the finding's cost.
  std::optional<double> step_seconds_without(const Finding& finding) const;
  /// From the run's own timer, or from the traces where they hold more steps.
  StepHistory step_history() const;
  std::optional<Strategy> strategy() const;
  std::optional<int> tensor_parallel() const;
  /// Every rank with a trace, set aside or not, in order of rank.
  std::vector<const RankAnalysis*> all_ranks() const;
};

Report diagnose(Job job);

/// Nothing where there are only notes.
std::optional<Verdict> worst_verdict(const std::vector<Finding>& findings);

/// These names appear in JSON, so they are fixed.
std::string_view name_of(Verdict verdict);
std::string_view name_of(Severity severity);
std::string_view name_of(Basis basis);
std::string_view name_of(InputStatus status);
std::string_view name_of(Part part);

}  // namespace shardwise
