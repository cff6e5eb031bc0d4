#pragma once

#include <map>
#include <vector>

#include "analysis/analysis.hpp"

namespace shardwise {

/// One rank's time from the last collective of one step to the last of the next. Unlike a step, it
/// holds both a delay and the waiting that the delay causes.
struct Turn {
  const RankAnalysis* rank = nullptr;
  const StepAnalysis* step = nullptr;
  /// The step whose tail it starts with. Where that was not recorded, the capture's last step
  /// stands in, so that a delay which recurs is seen in every turn.
  const StepAnalysis* before = nullptr;
  PartTimes parts;

  double seconds(Part part) const { return to_seconds(parts[part]); }
};

/// Every rank's turn in each steady step.
std::map<StepKey, std::vector<Turn>> find_rounds(const Analysis& analysis);

}  // namespace shardwise
