#pragma once

#include <vector>

#include "rules/finding.hpp"
#include "rules/pace.hpp"

namespace shardwise {

/// What logs, scripts and flags leave open where there are no traces, most limiting first.
std::vector<Unchecked> find_unchecked_without_traces(const Job& job, const Pace& pace);

}  // namespace shardwise
