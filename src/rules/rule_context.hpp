#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/analysis.hpp"
#include "rules/finding.hpp"
#include "rules/pace.hpp"

namespace shardwise {

/// Shares of a step. A smaller loss than the first goes unmentioned, and a smaller one than the
/// second is only a note.
inline constexpr double kNotableShare = 0.03;
inline constexpr double kSeriousShare = 0.10;

inline constexpr std::string_view kProfileEveryRank =
    "profile every rank: put '-m shardwise run --record DIR' before the script in the launch "
    "command, then: shardwise diagnose DIR";

/// All that a rule may look at.
struct RuleContext {
  const Job& job;
  const Analysis& analysis;
  const Pace& pace;
  /// What the rules before it in the catalogue found.
  const std::vector<Finding>& earlier;

  bool on_gpu() const { return analysis.has_breakdown() && analysis.device == Device::kGpu; }
  bool on_cpu() const { return !analysis.ranks.empty() && analysis.device == Device::kCpu; }
  /// The cause or suspect that an earlier rule reported, or null.
  const Finding* serious(std::string_view rule) const;
  /// The first of `rules` that has one; empty for none.
  std::string first_serious(std::initializer_list<std::string_view> rules) const;
  /// The rule that found why the link between nodes is slow; empty for none.
  std::string cause_of_slow_link() const;
  /// The traces split whole steps into their parts, so that no estimate is needed.
  bool has_timed_traces() const { return analysis.has_breakdown() && analysis.has_steps; }
  /// A flag's word, or else what the traces show.
  std::optional<Strategy> strategy() const;

  double share(double seconds) const;
  /// By the share of a step that is lost, and whether the input proves it. Nothing below notice.
  std::optional<Severity> severity(double seconds_lost, bool is_proven) const;

  /// "a step", or "in the trace" where no steps are marked.
  std::string_view per_step() const;
  /// "4.2 s a step (81%)".
  std::string cost(double seconds) const;
  /// Evidence computed from the traces, credited to `rank`'s file or else the first.
  Evidence computed(std::string text, std::optional<int> rank = {}) const;
};

}  // namespace shardwise
