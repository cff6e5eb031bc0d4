#pragma once

#include <string>
#include <vector>

#include "report/tables.hpp"

namespace shardwise {

/// What was checked, and what was found, in words.
using HostChecks = std::vector<std::pair<std::string, std::string>>;
HostChecks describe_host(const HostSurvey& host);

/// Hosts, bandwidth by message size, and node pairs; those that have rows.
std::vector<Table> probe_tables(const Job& job);

/// What the link delivered to the probe, beside what the adapters could carry. Empty without one.
std::string describe_probed_link(const Report& report);

}  // namespace shardwise
