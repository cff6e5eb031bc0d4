#pragma once

#include "report/report.hpp"

namespace shardwise {

/// The report on `after`, with `before` as its baseline. A fault that both runs have at the same
/// cost is only a note, so the verdict is that on the change.
Report compare(Job before, Job after);

}  // namespace shardwise
