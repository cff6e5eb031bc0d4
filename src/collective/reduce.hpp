#pragma once

#include <map>
#include <optional>

#include "collective/pipeline.hpp"

namespace shardwise::collective {

/// Names the FSDP unit or DDP bucket whose gradients a reduction carries.
using UnitId = std::int64_t;

struct Reduction {
  Shard shard;
  float divisor = 1;
  /// Only what has a unit is known to be gradients, and may be quantised or held.
  std::optional<UnitId> unit;
};

/// Reductions in two levels: summed inside the node, then sent to the one rank that owns the
/// result. Sums are in fp32 and in a fixed order, so they are the same in every run and on every
/// replica.
class Reducer {
 public:
  Reducer(Pipeline& pipeline, bool compresses, std::optional<codec::Width> width);

  void reduce_scatter(NodeLeg& leg, const Reduction& reduction);
  /// Of a buffer that is cut into one shard for each rank.
  void all_reduce(NodeLeg& leg, const Reduction& reduction);

  /// Sums inside the node only, and adds that to the unit's next reduction. It gives no output.
  void hold(NodeLeg& leg, const Reduction& reduction);
  void discard_held(UnitId unit);

  /// Multiplies what quantisation still owes, as when the loss scale changes. Zero forgets it.
  void scale_residuals(float factor);
  void forget(UnitId unit) { units_.erase(unit); }
  /// Of held gradients and residuals.
  std::uint64_t memory_bytes() const;

 private:
  /// Its buffers hold a shard for each node, one after the other.
  struct Unit {
    Shard shard;
    float held_divisor = 0;  ///< zero while nothing is held
    std::vector<float> held;
    /// In its own node's place is the residual of the result, which an all-reduce sends out.
    std::vector<std::uint16_t> residual;
  };
  using Deliver = std::function<void(Piece, std::span<const float> sum)>;

  Unit* find_unit(const Reduction& reduction);
  void sum_across_nodes(Operation operation, NodeLeg& leg, const Reduction& reduction,
                        const Deliver& deliver);
  void share_result(NodeLeg& leg, const Reduction& reduction);
  /// One of `values` and `wide` may be empty, and is then made from the other where needed.
  Bytes write(const Pipeline::Turn& turn, int node, Unit* unit, Bytes values,
              std::span<const float> wide);
  void clear_after_overflow();

  Pipeline& pipeline_;
  bool compresses_;
  std::optional<codec::Width> width_;
  FrameCoder coder_;
  std::map<UnitId, Unit> units_;
  bool has_overflowed_ = false;
  std::array<std::vector<float>, Pipeline::kDepth> sums_;
  std::vector<float> wide_;
  std::vector<std::byte> narrow_;
  std::vector<std::byte> result_;
  std::vector<std::byte> blocks_;
};

}  // namespace shardwise::collective
