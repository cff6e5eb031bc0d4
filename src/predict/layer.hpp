#pragma once

#include "job/vocabulary.hpp"
#include "predict/workload.hpp"

namespace shardwise::predict {

// The slow-link layer's own costs. They are measured on CPUs in the lab, and on no GPU.

/// Of a changed weight's bytes. This is at a learning rate of 3e-4; lower ones send less.
double coded_weight_share(Dtype dtype);
/// Of the bytes of a node's sum of gradients, which were computed in `precision`.
double coded_gradient_share(Compression mode, Dtype reduced, Dtype precision);
/// One rank's time for the bytes that it copies through the host, and for those that it also
/// encodes and decodes.
double layer_host_seconds(double staged_bytes, double coded_bytes);

/// On each node: cached weights, held gradients and what quantisation still owes.
double layer_host_memory_bytes(const Workload& workload);

}  // namespace shardwise::predict
