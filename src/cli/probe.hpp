#pragma once

#include <string>

#include "cli/diagnose.hpp"
#include "host/survey.hpp"

namespace shardwise {

/// Checks one machine, and stores the result in `folder` unless that is empty. Measuring
/// collectives needs PyTorch, so the Python package does that. Throws UsageError.
int run_probe(const host::Machine& machine, const std::string& folder,
              const DiagnoseOptions& options, const Console& console);

}  // namespace shardwise
