#pragma once

#include "readers/kineto/events.hpp"
#include "readers/kineto/header.hpp"

namespace shardwise::kineto {

/// Reduces one rank's events to the facts that analysis needs, which are far smaller.
Timeline build_timeline(RankEvents events, const Names& names, const Header& header,
                        std::optional<int> rank, bool is_partial);

}  // namespace shardwise::kineto
