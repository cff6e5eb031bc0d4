#include "collective/reduce.hpp"

#include <algorithm>
#include <utility>

#include "codec/convert.hpp"

namespace shardwise::collective {
namespace {

template <typename Value>
std::span<Value> part_for(std::vector<Value>& shards, Shard shard, int node, Piece piece) {
  return std::span(shards).subspan(static_cast<size_t>(node) * shard.count + piece.offset,
                                   piece.count);
}

/// The node's sums for one piece, by the node that they are for.
class SummedBlocks {
 public:
  SummedBlocks(NodeLeg& leg, Piece piece, Element element, size_t nodes)
      : all_(leg.sum(piece)), size_(piece.count * codec::size_of(element)) {
    if (all_.size() != nodes * size_)
      throw std::invalid_argument("the node's sums have another size than asked for");
  }
  Bytes operator[](int node) const {
    return all_.subspan(static_cast<size_t>(node) * size_, size_);
  }

 private:
  Bytes all_;
  size_t size_;
};

}  // namespace

Reducer::Reducer(Pipeline& pipeline, bool compresses, std::optional<codec::Width> width)
    : pipeline_(pipeline), compresses_(compresses), width_(width) {}

Reducer::Unit* Reducer::find_unit(const Reduction& reduction) {
  if (!reduction.unit) return nullptr;
  Unit& unit = units_[*reduction.unit];
  if (unit.held_divisor != 0 &&
      (unit.shard != reduction.shard || unit.held_divisor != reduction.divisor))
    throw std::invalid_argument(
        "gradients are held for this unit with another size, type or divisor");
  if (unit.shard != reduction.shard) unit = {reduction.shard};
  if (width_) unit.residual.resize(pipeline_.nodes() * unit.shard.count);
  return &unit;
}

Bytes Reducer::write(const Pipeline::Turn& turn, int node, Unit* unit, Bytes values,
                     std::span<const float> wide) {
  const Element element = turn.address.element;
  const MutableBytes room = pipeline_.room_for(turn, node);
  if (width_ && unit != nullptr) {
    if (wide.empty()) {
      wide = room_in(wide_, turn.piece.count);
      codec::widen(element, values, std::span(wide_).first(wide.size()));
    }
    const auto residual = part_for(unit->residual, unit->shard, node, turn.piece);
    if (const auto frame = coder_.write_quantised(turn.address, *width_, wide, residual, room))
      return *frame;
    has_overflowed_ = true;
  }
  if (values.empty()) {
    const MutableBytes narrowed = room_in(narrow_, turn.piece.count * codec::size_of(element));
    codec::narrow(wide, 1, element, narrowed);
    values = narrowed;
  }
  return coder_.write(turn.address, {}, values, {}, compresses_, room);
}

void Reducer::sum_across_nodes(Operation operation, NodeLeg& leg, const Reduction& reduction,
                               const Deliver& deliver) {
  const Shard shard = reduction.shard;
  Unit* const unit = find_unit(reduction);
  const bool releases = unit != nullptr && unit->held_divisor != 0;

  const auto produce = [&](const Pipeline::Turn& turn) {
    const SummedBlocks blocks(leg, turn.piece, shard.element, pipeline_.nodes());
    const auto with_held = [&](int node) {
      const std::span<float> held = part_for(unit->held, shard, node, turn.piece);
      codec::add_widened(shard.element, blocks[node], held);
      return held;
    };
    for (const int peer : pipeline_.peers()) {
      pipeline_.send(turn, peer,
                     releases ? write(turn, peer, unit, {}, with_held(peer))
                              : write(turn, peer, unit, blocks[peer], {}));
    }
    const std::span<float> sum = room_in(sums_[turn.seat], turn.piece.count);
    if (releases) {
      std::ranges::copy(with_held(pipeline_.node()), sum.begin());
    } else {
      codec::widen(shard.element, blocks[pipeline_.node()], sum);
    }
  };
  const auto consume = [&](const Pipeline::Turn& turn, std::span<const Frame> frames) {
    const std::span<float> sum = room_in(sums_[turn.seat], turn.piece.count);
    for (const Frame& frame : frames) {
      if (frame.is_quantised()) {
        const std::span<float> values = room_in(wide_, sum.size());
        coder_.read_quantised(frame, values);
        codec::add_widened(Element::kFp32, std::as_bytes(values), sum);
      } else {
        const MutableBytes values = room_in(narrow_, sum.size() * codec::size_of(shard.element));
        coder_.read(frame, {}, values);
        codec::add_widened(shard.element, values, sum);
      }
    }
    deliver(turn.piece, sum);
  };
  pipeline_.exchange(operation, shard, {std::ref(produce), std::ref(consume)});
  if (unit != nullptr) unit->held_divisor = 0;
}

void Reducer::reduce_scatter(NodeLeg& leg, const Reduction& reduction) {
  const Element element = reduction.shard.element;
  sum_across_nodes(
      Operation::kReduceScatter, leg, reduction, [&](Piece piece, std::span<const float> sum) {
        const MutableBytes values = room_in(result_, piece.count * codec::size_of(element));
        codec::narrow(sum, reduction.divisor, element, values);
        leg.deliver(piece, values);
      });
  clear_after_overflow();
}

void Reducer::all_reduce(NodeLeg& leg, const Reduction& reduction) {
  const Element element = reduction.shard.element;
  const MutableBytes result = room_in(result_, reduction.shard.bytes());
  sum_across_nodes(Operation::kAllReduce, leg, reduction,
                   [&](Piece piece, std::span<const float> sum) {
                     codec::narrow(sum, reduction.divisor, element, piece.of(result, element));
                   });
  share_result(leg, reduction);
  clear_after_overflow();
}

void Reducer::share_result(NodeLeg& leg, const Reduction& reduction) {
  const Element element = reduction.shard.element;
  const MutableBytes result = room_in(result_, reduction.shard.bytes());
  Unit* const unit = find_unit(reduction);
  const auto read = [&](const Frame& frame, MutableBytes block) {
    if (!frame.is_quantised()) return coder_.read(frame, {}, block);
    const std::span<float> values = room_in(wide_, frame.header.address.count);
    coder_.read_quantised(frame, values);
    codec::narrow(values, 1, element, block);
  };
  const auto produce = [&](const Pipeline::Turn& turn) {
    const MutableBytes values = turn.piece.of(result, element);
    const Bytes sent = write(turn, pipeline_.node(), unit, values, {});
    for (const int peer : pipeline_.peers()) pipeline_.send(turn, peer, sent);
    // The owner takes what its peers will decode, so that replicas stay identical.
    if (const Frame own = open_frame(pipeline_.node(), sent, turn.address); own.is_quantised())
      read(own, values);
  };
  const auto consume = [&](const Pipeline::Turn& turn, std::span<const Frame> frames) {
    const Bytes own = turn.piece.of(result, element);
    const MutableBytes blocks = room_in(blocks_, pipeline_.nodes() * own.size());
    const auto block_of = [&](int node) {
      return blocks.subspan(static_cast<size_t>(node) * own.size(), own.size());
    };
    std::ranges::copy(own, block_of(pipeline_.node()).begin());
    for (const Frame& frame : frames) read(frame, block_of(frame.node));
    leg.spread(turn.piece, blocks);
  };
  pipeline_.exchange(Operation::kAllReduce, reduction.shard,
                     {std::ref(produce), std::ref(consume)});
}

void Reducer::hold(NodeLeg& leg, const Reduction& reduction) {
  constexpr size_t kElementsAtOnce = size_t{1} << 20;
  Unit* const unit = find_unit(reduction);
  if (unit == nullptr) throw std::invalid_argument("only the gradients of a unit can be held");
  const Shard shard = reduction.shard;
  const auto nodes = static_cast<int>(pipeline_.nodes());
  unit->held.resize(pipeline_.nodes() * shard.count);
  const size_t length = std::max<size_t>(kElementsAtOnce / pipeline_.nodes(), 1);
  const auto take = unit->held_divisor != 0 ? codec::add_widened : codec::widen;
  for (size_t offset = 0; offset < shard.count; offset += length) {
    const Piece piece{offset, std::min(length, shard.count - offset)};
    const SummedBlocks blocks(leg, piece, shard.element, pipeline_.nodes());
    for (int node = 0; node < nodes; ++node)
      take(shard.element, blocks[node], part_for(unit->held, shard, node, piece));
  }
  unit->held_divisor = reduction.divisor;
}

void Reducer::discard_held(UnitId unit) {
  if (const auto found = units_.find(unit); found != units_.end()) found->second.held_divisor = 0;
}

void Reducer::scale_residuals(float factor) {
  for (auto& [id, unit] : units_) {
    if (factor == 0) {
      std::ranges::fill(unit.residual, 0);
    } else {
      codec::scale_residual(unit.residual, factor);
    }
  }
}

/// The step is lost or about to be skipped, and what it left over belongs to no gradient.
void Reducer::clear_after_overflow() {
  if (std::exchange(has_overflowed_, false)) scale_residuals(0);
}

std::uint64_t Reducer::memory_bytes() const {
  std::uint64_t bytes = 0;
  for (const auto& [id, unit] : units_)
    bytes += std::span(unit.held).size_bytes() + std::span(unit.residual).size_bytes();
  return bytes;
}

}  // namespace shardwise::collective
