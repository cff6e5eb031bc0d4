#pragma once

#include <string>
#include <vector>

#include "report/report.hpp"

namespace shardwise {

struct Table {
  std::string title;
  /// The first row is the heading.
  std::vector<std::vector<std::string>> rows;
};

/// What differs between two runs, and where the time went. None without a comparison.
std::vector<Table> comparison_tables(const Report& report, bool in_full);

/// By phase, by rank, by collective and by input; those that have rows.
std::vector<Table> detail_tables(const Report& report);

}  // namespace shardwise
