#pragma once

#include <optional>
#include <string>

#include "job/job.hpp"

namespace shardwise {

/// What the user says of the job, as typed.
struct JobFlags {
  std::optional<std::string> nodes;
  std::optional<std::string> gpus_per_node;
  std::optional<std::string> tensor_parallel;
  std::optional<std::string> inter_node;
  std::optional<std::string> network;
  std::optional<std::string> strategy;
};

/// Throws UsageError, naming the flag, for a value that makes no sense.
void state_flags(const JobFlags& flags, Job& job);

}  // namespace shardwise
