#pragma once

#include <vector>

#include "analysis/analysis.hpp"
#include "rules/finding.hpp"
#include "rules/pace.hpp"

namespace shardwise {

/// Runs every rule. The most costly serious finding comes first, and a root cause before its
/// symptom.
std::vector<Finding> judge(const Job& job, const Analysis& analysis, const Pace& pace);

}  // namespace shardwise
