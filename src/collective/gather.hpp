#pragma once

#include "collective/pipeline.hpp"
#include "collective/shard_cache.hpp"

namespace shardwise::collective {

/// All-gather in two levels: a shard crosses to each other node once, as a difference from its
/// last version, and is then spread inside that node.
class Gatherer {
 public:
  /// Without `compresses`, only unchanged pieces are saved.
  Gatherer(Pipeline& pipeline, std::shared_ptr<CacheBudget> budget, bool compresses);

  void all_gather(NodeLeg& leg, Shard shard);

 private:
  void receive(const Pipeline::Turn& turn, const Frame& frame, Shard shard, MutableBytes block);

  Pipeline& pipeline_;
  bool compresses_;
  FrameCoder coder_;
  SlotChooser chooser_;
  std::vector<ShardStore> stores_;  ///< by the sender's node
  std::vector<std::byte> blocks_;
};

}  // namespace shardwise::collective
