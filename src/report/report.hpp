#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analysis/traffic.hpp"
#include "rules/finding.hpp"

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
  std::vector<CollectiveRow> collectives;
  /// What the link between nodes delivered, where the traces show it.
  std::optional<double> link_bytes_per_second;
  std::vector<Finding> findings;
  std::vector<Unchecked> unchecked;
  std::vector<std::string> warnings;
  Verdict verdict = Verdict::kInconclusive;

  std::optional<Strategy> strategy() const;
  std::optional<int> tensor_parallel() const;
  /// Every rank with a trace, set aside or not, in order of rank.
  std::vector<const RankAnalysis*> all_ranks() const;
};

Report diagnose(Job job);

/// These names appear in JSON, so they are fixed.
std::string_view name_of(Verdict verdict);
std::string_view name_of(Severity severity);
std::string_view name_of(Basis basis);
std::string_view name_of(InputStatus status);
std::string_view name_of(Part part);

}  // namespace shardwise
