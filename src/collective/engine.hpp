#pragma once

#include "collective/gather.hpp"
#include "collective/reduce.hpp"

namespace shardwise::collective {

struct Settings {
  bool codes_weights = true;
  bool codes_gradients = true;
  std::optional<codec::Width> quantises;
  size_t piece_elements = 0;  ///< zero chooses by the shard's size
};

/// One rank's end of the slow-link layer, for one group. It serves one thread at a time, and every
/// rank of the group must make the same calls. After an exception it cannot be used again, and must
/// outlive the rail's use of its buffers.
struct Engine {
  Engine(Rail& rail, int node, int nodes, const Settings& settings,
         std::shared_ptr<CacheBudget> budget)
      : pipeline(rail, node, nodes, settings.piece_elements),
        gatherer(pipeline, std::move(budget), settings.codes_weights),
        reducer(pipeline, settings.codes_gradients, settings.quantises) {}

  Pipeline pipeline;
  Gatherer gatherer;
  Reducer reducer;
};

}  // namespace shardwise::collective
