#pragma once

#include <string>
#include <vector>

#include "base/parallel.hpp"
#include "cli/console.hpp"
#include "cli/job_flags.hpp"

namespace shardwise {

struct DiagnoseOptions {
  std::vector<std::string> paths;
  JobFlags flags;
  std::string format = "text";
  std::string fail_on;
  bool details = false;
  int threads = default_thread_count();
};

/// Throws UsageError for a wrong call, and where nothing usable was given.
int run_diagnose(const DiagnoseOptions& options, const Console& console);
/// The same, on the second of two paths, with the first as its baseline.
int run_compare(const DiagnoseOptions& options, const Console& console);

}  // namespace shardwise
