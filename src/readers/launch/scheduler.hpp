#pragma once

#include "readers/launch/command.hpp"

namespace shardwise {

/// The allocation that a script's #SBATCH or #PBS lines ask for.
Settings read_directives(const Document& document);

/// Reads an option of sbatch, salloc or srun. A later one replaces an earlier.
void read_slurm_option(const Option& option, Settings& settings);

/// Sets the variables that Slurm gives a job with this allocation.
void set_slurm_variables(const Settings& allocation, ShellVariables& variables);

inline constexpr std::string_view kSlurmSwitches =
    "-l --label -u --unbuffered -K --kill-on-bad-exit --exclusive --overlap --pty -v --verbose "
    "--requeue --no-requeue --wait --parsable "
    "--container-writable --container-remap-root --no-container-mount-home --exact -O --overcommit";

}  // namespace shardwise
