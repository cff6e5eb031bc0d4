#pragma once

#include <optional>
#include <vector>

#include "predict/search.hpp"

namespace shardwise::predict {

/// The same layout and the same batch for each GPU, on another number of nodes.
struct ScalePoint {
  int nodes = 0;
  double tokens_per_second = 0;  ///< of the whole job
  bool fits = false;
};

/// Everything that `shardwise plan` shows.
struct Plan {
  Workload workload;
  Prediction current;
  std::vector<Alternative> alternatives;
  std::optional<double> sufficient_link_rate;
  /// One node, half as many, these and twice as many, where the layout allows; in that order.
  std::vector<ScalePoint> scaling;
  std::vector<Alternative> layered;

  /// Of the alternatives that are about as fast as the first, the one with the fewest changes. Null
  /// where the present layout fits and is within the model's usual error of them.
  const Alternative* advised() const;
  /// The lossless layer, where it is well ahead of every stock layout. The other modes change the
  /// numerics, so they are listed and never advised.
  const Alternative* advised_layer() const;
  /// `alternatives` and `layered`, fastest first.
  std::vector<const Alternative*> ranked() const;
};

Outcome<Plan> make_plan(const Workload& workload);

}  // namespace shardwise::predict
