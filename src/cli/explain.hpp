#pragma once

#include <string_view>

#include "cli/console.hpp"

namespace shardwise {

/// Prints the page called `name`, or for none the list of rules. Throws UsageError for an unknown
/// name.
int run_explain(std::string_view name, const Console& console);

}  // namespace shardwise
