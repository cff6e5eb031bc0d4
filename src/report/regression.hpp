#pragma once

#include "report/report.hpp"

namespace shardwise {

/// Keeps as serious only what is new in `report`, whose comparison is filled in, and adds the
/// `regression` rule's finding. It judges reports, so it cannot stand among the other rules.
void judge_change(const Report& earlier, Report& report);

}  // namespace shardwise
