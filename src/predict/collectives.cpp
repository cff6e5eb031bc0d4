#include "predict/collectives.hpp"

#include <algorithm>

#include "predict/layer.hpp"

namespace shardwise::predict {
namespace {

/// What the slow-link layer makes of a buffer.
struct Coding {
  double coded = 0;  ///< the share of it that is encoded and sent
  double size = 0;   ///< of the result, over the raw bytes
};

/// Each group has `size` ranks that lie `stride` apart, and works on a buffer of `bytes`. A ring
/// leaves each node once, however many of its ranks the node has. The layer makes a ring of nodes.
Transfer ring(CollectiveOp op, double bytes, int size, int stride, const Cluster& cluster,
              std::optional<Coding> layer = {}) {
  if (size < 2 || bytes <= 0) return {};
  const int members_in_node = std::clamp(cluster.gpus_per_node / stride, 1, size);
  const int groups_leaving = members_in_node < size ? cluster.gpus_per_node / members_in_node : 0;
  const double bytes_per_link = bytes * ring_traffic_factor(op, size);
  if (!layer || groups_leaving == 0) return {size, bytes_per_link, groups_leaving * bytes_per_link};
  const double coded = bytes * ring_traffic_factor(op, size / members_in_node) * layer->coded;
  return {size, bytes_per_link, groups_leaving * coded * layer->size,
          layer_host_seconds(bytes / members_in_node, coded / members_in_node)};
}

/// `changed` is the share of the weights that differ from those of the gather before.
Transfer gather_over(int ranks, const Workload& workload, double parameters, double changed) {
  const int tensor = workload.layout.tensor_parallel;
  std::optional<Coding> layer;
  if (workload.layout.compression != Compression::kNone)
    layer = {changed, coded_weight_share(workload.gather_dtype)};
  return ring(CollectiveOp::kAllGather,
              parameters / tensor * bytes_per_element(workload.gather_dtype), ranks, tensor,
              workload.cluster, layer);
}

std::optional<Coding> gradient_coding(const Workload& workload, bool is_last) {
  const Layout& layout = workload.layout;
  if (layout.compression == Compression::kNone) return {};
  const Dtype summed = layout.shards_weights() ? workload.gather_dtype : workload.reduce_dtype;
  return Coding{is_last || !layout.holds_gradients ? 1.0 : 0.0,
                coded_gradient_share(layout.compression, workload.reduce_dtype, summed)};
}

/// DeepSpeed's stage 2 holds whole weights, and FSDP keeps them while it skips the sync.
bool keeps_weights_gathered(const Workload& workload) {
  const Layout& layout = workload.layout;
  return layout.strategy == Strategy::kShardGradOp &&
         (workload.framework == Framework::kDeepSpeed ||
          (layout.accumulation > 1 && !layout.syncs_every_micro_batch));
}

}  // namespace

UnitTransfers unit_transfers(const Workload& workload, double parameters, bool is_last) {
  const Layout& layout = workload.layout;
  const int tensor = layout.tensor_parallel;
  const int shards = workload.weight_shards();
  UnitTransfers transfers;
  if (!keeps_weights_gathered(workload)) {
    // Weights change once in a step. It is the first micro-batch that sends them, but any will do.
    transfers.forward_gather =
        gather_over(shards, workload, parameters, is_last ? workload.trained_share() : 0);
  }
  if (layout.strategy != Strategy::kShardGradOp) {
    transfers.backward_gather =
        gather_over(layout.reshards_within_node ? workload.data_parallel_in_node() : shards,
                    workload, parameters, 0);
  }
  if (!is_last && !layout.syncs_every_micro_batch) return transfers;

  const double gradient_bytes =
      parameters * workload.trained_share() / tensor * bytes_per_element(workload.reduce_dtype);
  const int owners = layout.strategy == Strategy::kZero1 ? workload.data_parallel() : shards;
  transfers.reduce_scatter = ring(CollectiveOp::kReduceScatter, gradient_bytes, owners, tensor,
                                  workload.cluster, gradient_coding(workload, is_last));
  transfers.all_reduce =
      ring(CollectiveOp::kAllReduce, gradient_bytes / owners, workload.data_parallel() / owners,
           owners * tensor, workload.cluster, gradient_coding(workload, is_last));
  return transfers;
}

Transfer step_gather(const Workload& workload, double parameters) {
  const bool is_zero1 = workload.layout.strategy == Strategy::kZero1;
  if (!is_zero1 && !keeps_weights_gathered(workload)) return {};
  // Where every rank stores the weights whole, only those that changed are sent.
  const bool stores_whole = is_zero1 || workload.framework == Framework::kDeepSpeed;
  return gather_over(workload.data_parallel(), workload,
                     parameters * (stores_whole ? workload.trained_share() : 1),
                     stores_whole ? 1 : workload.trained_share());
}

Transfer activation_all_reduce(const Workload& workload) {
  const double bytes = workload.tokens_per_micro_batch() * workload.model.shape.hidden *
                       bytes_per_element(workload.precision);
  return ring(CollectiveOp::kAllReduce, bytes, workload.layout.tensor_parallel, 1,
              workload.cluster);
}

double backward_activation_reduces(const Workload& workload) {
  // Recomputation stops before the block's last projection, and so before its second all-reduce.
  return workload.layout.checkpointing == Checkpointing::kNone ? 2 : 3;
}

double inter_node_bytes(const Workload& workload) {
  const double parameters = workload.model.parameters;
  const double activations = activation_all_reduce(workload).bytes_leaving_node *
                             (2 + backward_activation_reduces(workload)) *
                             workload.model.shape.layers;
  const auto micro_batch = [&](bool is_last) {
    const UnitTransfers all = unit_transfers(workload, parameters, is_last);
    return all.forward_gather.bytes_leaving_node + all.backward_gather.bytes_leaving_node +
           all.reduce_scatter.bytes_leaving_node + all.all_reduce.bytes_leaving_node + activations;
  };
  return (workload.layout.accumulation - 1) * micro_batch(false) + micro_batch(true) +
         step_gather(workload, parameters).bytes_leaving_node;
}

double delivered_link_rate(const Cluster& cluster, const Constants& constants) {
  // TCP loses a little to headers, and the host's copies take their own time for each byte. That
  // gives 94% of 1 Gbit/s, 57% of 45 and 38% of 100, in line with published nccl-tests runs.
  constexpr double kTcpPayloadShare = 0.95;
  constexpr double kTcpHostBytesPerSecond = 8e9;
  if (cluster.delivered_bytes_per_second) return *cluster.delivered_bytes_per_second;
  const double line = cluster.link_bytes_per_second;
  if (cluster.network == Network::kSocket) {
    return 1 / (1 / (kTcpPayloadShare * line) + 1 / kTcpHostBytesPerSecond);
  }
  return line * (cluster.network == Network::kEfa ? constants.efa_share : constants.rdma_share);
}

double transfer_seconds(const Transfer& transfer, const Cluster& cluster,
                        const Constants& constants) {
  // Ring bus bandwidth over the link's rate: 235 of 300 GB/s on A100, 365 of 450 on H200, and 20
  // of 31 over PCIe.
  constexpr double kGpuLinkShare = 0.8;
  constexpr double kPcieShare = 0.65;
  constexpr double kLocalHopSeconds = 3e-6;
  constexpr double kTcpHopSeconds = 50e-6;
  if (transfer.ranks == 0) return 0;
  const Gpu& gpu = *cluster.gpu;
  const double local_seconds =
      transfer.bytes_per_link /
      std::max(gpu.link_bytes_per_second * kGpuLinkShare, gpu.pcie_bytes_per_second * kPcieShare);
  if (!transfer.involves_other_nodes())
    return local_seconds + (transfer.ranks - 1) * kLocalHopSeconds;
  const double hop_seconds = cluster.network == Network::kSocket ? kTcpHopSeconds
                             : cluster.network == Network::kEfa  ? constants.efa_hop_seconds
                                                                 : constants.rdma_hop_seconds;
  const double link_seconds = transfer.bytes_leaving_node / delivered_link_rate(cluster, constants);
  return std::max({local_seconds, link_seconds, transfer.host_seconds}) +
         (transfer.ranks - 1) * hop_seconds;
}

}  // namespace shardwise::predict
