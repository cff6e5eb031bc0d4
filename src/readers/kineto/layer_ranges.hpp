#pragma once

#include <vector>

#include "job/timeline.hpp"
#include "readers/kineto/events.hpp"
#include "readers/kineto/header.hpp"

namespace shardwise::kineto {

/// Adds the collectives that went through the slow-link layer, in the order of issue. Each is a
/// range that python/shardwise/layer/marks.py names, and takes the place of the kernels that the
/// layer ran inside the node.
void add_layer_collectives(const RankEvents& events, const Names& names, const Header& header,
                           std::vector<Collective>& collectives);

}  // namespace shardwise::kineto
