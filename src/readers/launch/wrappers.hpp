#pragma once

#include "readers/launch/command.hpp"

namespace shardwise {

/// Reads past what stands in front of the real command: srun, mpirun, docker run, env, nohup and
/// the like. What they ask for goes into `settings`, and what they pass on into `variables`.
void read_wrappers(CommandWords& words, Settings& settings, ShellVariables& variables);

}  // namespace shardwise
