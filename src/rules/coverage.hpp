#pragma once

#include <vector>

#include "analysis/analysis.hpp"
#include "rules/finding.hpp"

namespace shardwise {

/// What this input cannot show, most limiting first.
std::vector<Unchecked> find_unchecked(const Analysis& analysis);

/// Where the inputs contradict each other or the flags.
std::vector<std::string> find_contradictions(const Job& job, const Analysis& analysis);

}  // namespace shardwise
