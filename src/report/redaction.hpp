#pragma once

#include <string>

#include "base/redactor.hpp"
#include "job/job.hpp"

namespace shardwise {

/// Tells `redactor` of every host and file that the job knows by name.
void add_private_names(const Job& job, Redactor& redactor);

/// One of our JSON reports, with users' text redacted. Keys and fixed words stay as they are.
std::string redacted_json(const std::string& json, Redactor* redactor);

}  // namespace shardwise
