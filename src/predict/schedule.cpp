#include "predict/schedule.hpp"

#include <algorithm>
#include <vector>

#include "predict/collectives.hpp"
#include "predict/compute.hpp"

namespace shardwise::predict {
namespace {

/// One unit's part in a forward or a backward pass, in seconds.
struct Stage {
  double gather = 0;
  double work = 0;
  double reduce_scatter = 0;
  double all_reduce = 0;
};

/// What a pass's collectives add to its work. A unit's weights are gathered while the unit before
/// it runs, and its gradients are reduced while those after it do. Gathers and reduce-scatters
/// queue for one link; all-reduces have their own unless `shares_link`.
double added_seconds(const std::vector<Stage>& stages, bool overlaps, bool shares_link,
                     double overlap_cost) {
  double work = 0;
  double transfers = 0;
  double work_end = 0;
  double link_free = stages.front().gather;
  double replica_link_free = 0;
  double gathered_at = link_free;
  for (size_t i = 0; i < stages.size(); ++i) {
    const Stage& stage = stages[i];
    const double start = std::max(work_end, gathered_at);
    if (i + 1 < stages.size() && stages[i + 1].gather > 0) {
      gathered_at = link_free = std::max(link_free, start) + stages[i + 1].gather;
    }
    work_end = start + stage.work;
    if (const double queued = stage.reduce_scatter + (shares_link ? stage.all_reduce : 0);
        queued > 0) {
      link_free = std::max(link_free, work_end) + queued;
    }
    if (!shares_link && stage.all_reduce > 0) {
      replica_link_free = std::max({replica_link_free, link_free, work_end}) + stage.all_reduce;
    }
    work += stage.work;
    transfers += stage.gather + stage.reduce_scatter + stage.all_reduce;
  }
  if (!overlaps) return transfers;
  const double exposed = std::max(0.0, std::max({work_end, link_free, replica_link_free}) - work);
  return exposed + overlap_cost * std::clamp(transfers - exposed, 0.0, work);
}

class StepSimulation {
 public:
  StepSimulation(const Workload& workload, const Constants& constants, double network_slowdown)
      : workload_(workload),
        constants_(constants),
        network_slowdown_(network_slowdown),
        embedding_(embedding_unit(workload)),
        layer_(layer_unit(workload, constants)),
        head_(head_unit(workload, constants)) {}

  StepTime run() {
    const int layers = workload_.model.shape.layers;
    const double micro_batches = workload_.layout.accumulation;
    const double blocks = micro_batches * layers;
    StepTime step{.optimizer = optimizer_seconds(workload_), .offload = offload_seconds(workload_)};
    step.recompute = blocks * layer_.recompute_seconds;
    step.compute = blocks * (layer_.forward_seconds + layer_.backward_seconds) - step.recompute +
                   micro_batches * (head_.forward_seconds + head_.backward_seconds);

    // A block waits for its activations' collectives, so they count as its work.
    const double all_reduce = seconds(activation_all_reduce(workload_));
    const double backward_reduces = backward_activation_reduces(workload_);
    layer_.forward_seconds += 2 * all_reduce;
    layer_.backward_seconds += backward_reduces * all_reduce;
    step.tensor_parallel = blocks * (2 + backward_reduces) * all_reduce;

    // Python runs ahead of the GPU, so only the micro-batch as a whole can fall behind it.
    const double busy = (step.compute + step.recompute + step.tensor_parallel) / blocks;
    const double idle = std::max(0.0, layer_launch_seconds(workload_, constants_) - busy);
    layer_.forward_seconds += idle / 2;
    layer_.backward_seconds += idle / 2;
    step.launch = blocks * idle;

    step.data_parallel = micro_batch_waits(true) + gather_once(embedding_) +
                         layers * gather_once(layer_) + gather_once(head_);
    if (micro_batches > 1) step.data_parallel += (micro_batches - 1) * micro_batch_waits(false);
    return step;
  }

 private:
  double seconds(const Transfer& transfer) const {
    return transfer_seconds(transfer, workload_.cluster, constants_) *
           (transfer.bytes_leaving_node > 0 ? network_slowdown_ : 1);
  }

  double gather_once(const Unit& unit) const {
    return seconds(step_gather(workload_, unit.parameters));
  }

  Stage stage_of(const Unit& unit, Phase phase, bool is_last) const {
    const UnitTransfers transfers = unit_transfers(workload_, unit.parameters, is_last);
    if (phase == Phase::kForward) return {seconds(transfers.forward_gather), unit.forward_seconds};
    return {seconds(transfers.backward_gather), unit.backward_seconds,
            seconds(transfers.reduce_scatter), seconds(transfers.all_reduce)};
  }

  double micro_batch_waits(bool is_last) const {
    const UnitTransfers transfers = unit_transfers(workload_, layer_.parameters, is_last);
    const bool shares_link = (transfers.reduce_scatter.bytes_leaving_node > 0) ==
                             (transfers.all_reduce.bytes_leaving_node > 0);
    // ZeRO-1 reduces once backward is over, and FSDP waits for the layer on the host.
    const Layout& layout = workload_.layout;
    const bool overlaps =
        workload_.overlaps && layout.strategy != Strategy::kZero1 &&
        (layout.compression == Compression::kNone || layout.strategy == Strategy::kDdp);
    double waits = 0;
    for (const Phase phase : {Phase::kForward, Phase::kBackward}) {
      std::vector<Stage> stages(static_cast<size_t>(workload_.model.shape.layers) + 2,
                                stage_of(layer_, phase, is_last));
      stages.front() = stage_of(embedding_, phase, is_last);
      stages.back() = stage_of(head_, phase, is_last);
      if (phase == Phase::kBackward) std::swap(stages.front(), stages.back());
      waits += added_seconds(stages, overlaps, shares_link, constants_.overlap_cost);
    }
    return waits;
  }

  const Workload& workload_;
  const Constants& constants_;
  double network_slowdown_;
  Unit embedding_;
  Unit layer_;
  Unit head_;
};

}  // namespace

StepTime simulate_step(const Workload& workload, const Constants& constants,
                       double network_slowdown) {
  return StepSimulation(workload, constants, network_slowdown).run();
}

}  // namespace shardwise::predict
