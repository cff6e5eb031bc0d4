#pragma once

#include <string>
#include <vector>

#include "cli/console.hpp"

namespace shardwise {

/// Runs the command that `arguments` name, which do not include the program, and returns its exit
/// status.
int run_command_line(std::vector<std::string> arguments, Console console);

}  // namespace shardwise
