#pragma once

#include <string>
#include <string_view>

#include "job/host_survey.hpp"

namespace shardwise {

/// The object that probe results and recordings hold for a host. Writing stands beside reading, so
/// that the two cannot drift apart.
std::string survey_to_json(const HostSurvey& survey);
/// A field that is absent is unknown. Throws InputError for one of the wrong type.
HostSurvey survey_from_json(std::string_view text);

/// A whole probe result for one machine, without measurements.
std::string probe_result_of(const HostSurvey& survey);

}  // namespace shardwise
