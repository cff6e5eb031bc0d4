#pragma once

#include <vector>

#include "readers/kineto/header.hpp"
#include "readers/kineto/launches.hpp"

namespace shardwise::kineto {

/// Joins what kernels, Gloo ranges and the host's calls each say of one collective. The result is
/// in the order of issue, and not yet assigned to steps.
std::vector<Collective> find_collectives(const RankEvents& events, const Launches& launches,
                                         const Names& names, const Header& header,
                                         std::optional<int> rank);

}  // namespace shardwise::kineto
