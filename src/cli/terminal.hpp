#pragma once

#include <string>
#include <vector>

namespace shardwise {

/// Runs a command on this process's own standard streams, and returns its exit status.
int run_in_terminal(std::vector<std::string> arguments);

}  // namespace shardwise
