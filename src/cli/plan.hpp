#pragma once

#include <string>
#include <vector>

#include "cli/console.hpp"
#include "cli/job_flags.hpp"
#include "cli/output.hpp"

namespace shardwise {

struct PlanOptions {
  std::vector<std::string> paths;
  JobFlags flags;
  OutputOptions output;
  bool mends_straggler = false;
};

/// Throws UsageError for a wrong call, and for a job that the cost model refuses.
int run_plan(const PlanOptions& options, const Console& console);

}  // namespace shardwise
