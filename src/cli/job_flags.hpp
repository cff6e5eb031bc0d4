#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>

#include "job/job.hpp"

namespace shardwise {

/// What the user says of the job, as typed, by flag. A switch is "true" or "false".
using JobFlags = std::map<std::string, std::string>;

struct JobFlag {
  const char* name;
  /// Of the value, for the help. Empty for a switch, which also has a "--no-" form.
  std::string_view value_name;
  const char* help;
  void (*state)(std::string_view text, const Source& source, Job& job);
};

std::span<const JobFlag> all_job_flags();

/// Throws UsageError, naming the flag, for a value that makes no sense.
void state_flags(const JobFlags& flags, Job& job);

}  // namespace shardwise
