#pragma once

#include "predict/constants.hpp"
#include "predict/workload.hpp"

namespace shardwise::predict {

/// One collective, run at once by every group of its kind. All zero where it does not run.
struct Transfer {
  int ranks = 0;
  double bytes_per_link = 0;  ///< that a ring passes over each of its links
  double bytes_leaving_node = 0;
  double host_seconds = 0;  ///< of the slow-link layer, on each rank

  bool involves_other_nodes() const { return bytes_leaving_node > 0 || host_seconds > 0; }
};

/// The data-parallel collectives of one unit of weights, in one micro-batch.
struct UnitTransfers {
  Transfer forward_gather;
  Transfer backward_gather;
  Transfer reduce_scatter;
  Transfer all_reduce;  ///< between replicas
};

/// `is_last` is the micro-batch before the optimizer, and the only one without accumulation.
UnitTransfers unit_transfers(const Workload& workload, double parameters, bool is_last);
/// Weights that are gathered once for a whole step: under ZeRO-1, and ZeRO-2 where they stay.
Transfer step_gather(const Workload& workload, double parameters);
/// One all-reduce of a block's activations within a tensor-parallel group.
Transfer activation_all_reduce(const Workload& workload);
/// How many of those a block needs in backward, recomputation included. Forward needs two.
double backward_activation_reduces(const Workload& workload);

/// What one node sends in one optimizer step. It needs no GPU, and no sequence length unless
/// tensor-parallel groups span nodes.
double inter_node_bytes(const Workload& workload);

/// What large collectives get from a node's link, one way.
double delivered_link_rate(const Cluster& cluster, const Constants& constants = {});
/// Needs the cluster's GPU.
double transfer_seconds(const Transfer& transfer, const Cluster& cluster,
                        const Constants& constants);

}  // namespace shardwise::predict
