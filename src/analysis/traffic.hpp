#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "analysis/analysis.hpp"

namespace shardwise {

using CollectiveFilter = std::function<bool(const CollectiveAnalysis&)>;

/// Some of a job's collectives, for one rank in one steady step, on average. Times are seconds.
struct Traffic {
  double count = 0;
  double bytes = 0;
  double run = 0;  ///< summed durations, less the waiting that was found
  double wait = 0;
  double exposed_transfer = 0;
  double exposed_unsplit = 0;
  double exposed_wait = 0;
  double hidden = 0;

  double exposed_run() const { return exposed_transfer + exposed_unsplit; }
  /// Whether the time is known to be transfer, with no waiting in it to speak of.
  bool is_measured() const { return exposed_unsplit <= 0.2 * exposed_run(); }
};

Traffic sum_traffic(const Analysis& analysis, const CollectiveFilter& filter);

/// The calls of one operation, in one type, on one process group.
struct CollectiveRow {
  GroupPointer group;
  int group_size = 0;
  CollectiveOp op = CollectiveOp::kUnknown;
  CollectiveOp wire_op = CollectiveOp::kUnknown;
  Dtype dtype = Dtype::kUnknown;
  Crossing crossing = Crossing::kUnknown;
  Traffic traffic;  ///< for one member
  bool has_all_sizes = true;
  /// False where the durations may still hold waiting, so that the bandwidths are lower bounds.
  bool is_fully_matched = true;
  /// Bytes per second, over the calls whose size is known.
  std::optional<double> algorithm_bandwidth;
  std::optional<double> bus_bandwidth;
};

/// The rows that cost most come first.
std::vector<CollectiveRow> tabulate_collectives(const Analysis& analysis);

}  // namespace shardwise
