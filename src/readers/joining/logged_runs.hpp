#pragma once

#include <span>

#include "readers/joining/text_input.hpp"

namespace shardwise {

/// Picks the logs of the last launch, and a one-node log beside them as the baseline. States what
/// NCCL said in them into `job`, and returns the rest.
struct JoinedLogs {
  Settings settings;
  Timings timings;
  std::optional<Timings> baseline;
  std::vector<Seen<std::string>> files_not_found;
};
JoinedLogs join_logs(std::span<TextInput> texts, Job& job);

/// Turns what each timer covers into the time of a step. Needs the batch to be stated in `job`.
void state_timings(const JoinedLogs& logs, const Settings& settings, Job& job);

}  // namespace shardwise
