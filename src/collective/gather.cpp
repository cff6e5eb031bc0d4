#include "collective/gather.hpp"

#include <algorithm>

namespace shardwise::collective {
namespace {

template <typename Span>
Span piece_or_nothing(Piece piece, Span shard, Element element) {
  return shard.empty() ? shard : piece.of(shard, element);
}

}  // namespace

Gatherer::Gatherer(Pipeline& pipeline, std::shared_ptr<CacheBudget> budget, bool compresses)
    : pipeline_(pipeline),
      compresses_(compresses),
      chooser_(std::move(budget), pipeline.nodes()),
      stores_(pipeline.nodes()) {}

void Gatherer::all_gather(NodeLeg& leg, Shard shard) {
  if (shard.count == 0) return;
  const Element element = shard.element;
  const Bytes own = leg.own_shard();
  if (own.size() != shard.bytes())
    throw std::invalid_argument("the shard has another size than stated");
  ShardStore& sent = stores_[static_cast<size_t>(pipeline_.node())];
  const Slots slots = chooser_.choose(shard, own, sent);
  const ShardStore::Views cached = sent.open(slots, shard).value();

  const auto produce = [&](const Pipeline::Turn& turn) {
    const Bytes values = turn.piece.of(own, element);
    const Bytes base = piece_or_nothing(turn.piece, cached.base, element);
    const Bytes frame = coder_.write(turn.address, slots, values, base, compresses_,
                                     pipeline_.room_for(turn, pipeline_.node()));
    for (const int peer : pipeline_.peers()) pipeline_.send(turn, peer, frame);
    const bool is_kept_already = slots.store == slots.base && frame.size() == sizeof(FrameHeader);
    if (!cached.store.empty() && !is_kept_already)
      std::ranges::copy(values, turn.piece.of(cached.store, element).begin());
  };
  const auto consume = [&](const Pipeline::Turn& turn, std::span<const Frame> frames) {
    const Bytes values = turn.piece.of(own, element);
    const MutableBytes blocks = room_in(blocks_, pipeline_.nodes() * values.size());
    const auto block_of = [&](int node) {
      return blocks.subspan(static_cast<size_t>(node) * values.size(), values.size());
    };
    std::ranges::copy(values, block_of(pipeline_.node()).begin());
    for (const Frame& frame : frames) receive(turn, frame, shard, block_of(frame.node));
    leg.spread(turn.piece, blocks);
  };
  pipeline_.exchange(Operation::kAllGather, shard, {std::ref(produce), std::ref(consume)});
}

void Gatherer::receive(const Pipeline::Turn& turn, const Frame& frame, Shard shard,
                       MutableBytes block) {
  const Slots slots = frame.header.slots;
  const auto cached = stores_[static_cast<size_t>(frame.node)].open(slots, shard);
  if (!cached) throw BadFrame(frame.node, "a frame names a cached shard that this rank lacks");
  coder_.read(frame, piece_or_nothing(turn.piece, cached->base, shard.element), block);
  const bool is_kept_already =
      slots.store == slots.base && frame.header.coding == Coding::kUnchanged;
  if (!cached->store.empty() && !is_kept_already)
    std::ranges::copy(block, turn.piece.of(cached->store, shard.element).begin());
}

}  // namespace shardwise::collective
