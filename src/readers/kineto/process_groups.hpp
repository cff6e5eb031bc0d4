#pragma once

#include <vector>

#include "readers/kineto/events.hpp"
#include "readers/kineto/header.hpp"

namespace shardwise::kineto {

/// A collective, with what its events said of it.
struct DraftCollective {
  Collective collective;
  CollectiveDetails details;
  std::uint32_t track = 0;
};

/// Gives each draft its group and group size: as stated, or else where sizes, threads and the
/// header's list of groups leave only one possibility. `drafts` are in the order of issue.
void assign_groups(std::vector<DraftCollective>& drafts, const Names& names, const Header& header,
                   std::optional<int> rank);

}  // namespace shardwise::kineto
