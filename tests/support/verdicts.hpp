#pragma once

#include <string>
#include <string_view>

#include "support/diagnosis.hpp"

namespace shardwise::testing {

/// What `rule` makes of the files: "cause", "suspect", "note" or "quiet".
inline std::string verdict_of(std::string_view rule, const NamedFiles& files, Job job = {}) {
  const Report report = diagnose_files(files, std::move(job));
  return mentions(report, rule) ? std::string(name_of(finding_of(report, rule).severity)) : "quiet";
}

}  // namespace shardwise::testing
