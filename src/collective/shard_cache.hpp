#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <vector>

#include "collective/frames.hpp"

namespace shardwise::collective {

/// The host memory that all of one rank's caches may take together.
struct CacheBudget {
  explicit CacheBudget(std::uint64_t limit_bytes) : limit(limit_bytes) {}
  std::atomic<std::uint64_t> limit;
  std::atomic<std::uint64_t> used = 0;
};

/// The shards that one rank last sent. It keeps them itself, and so does each of its peers.
class ShardStore {
 public:
  struct Views {
    Bytes base;          ///< empty where there is none
    MutableBytes store;  ///< likewise; it may be the memory of `base`
  };

  /// Makes room in `slots.store`, which may be the next new one. Nothing where the slots do not fit
  /// this store.
  std::optional<Views> open(Slots slots, Shard shard);
  Bytes content(size_t slot) const { return shards_[slot]; }
  size_t size() const { return shards_.size(); }

 private:
  std::vector<std::vector<std::byte>> shards_;
};

/// The sender's side of the cache. Buffers have no names, so their content decides which earlier
/// shard each one continues. A wrong guess makes a frame longer, and nothing else.
class SlotChooser {
 public:
  /// Each shard is kept `copies` times on this rank: its own, and as large a one for each peer.
  SlotChooser(std::shared_ptr<CacheBudget> budget, size_t copies);
  SlotChooser(const SlotChooser&) = delete;
  SlotChooser& operator=(const SlotChooser&) = delete;
  ~SlotChooser();

  /// The caller must then put `values` in the slot to store, if there is one.
  Slots choose(Shard shard, Bytes values, const ShardStore& sent);

 private:
  static constexpr size_t kSampled = 256;
  using Sample = std::array<std::uint32_t, kSampled>;
  struct Entry {
    Shard shard;
    Sample sample{};
    std::uint64_t last_use = 0;
    std::deque<std::uint64_t> checksums;  ///< of what it has held, latest last
  };

  static Sample sample_of(Shard shard, Bytes values);
  static double distance(const Sample& one, const Sample& other);
  std::int32_t free_slot(Shard shard);

  std::shared_ptr<CacheBudget> budget_;
  size_t copies_;
  std::vector<Entry> entries_;
  std::uint64_t calls_ = 0;
};

}  // namespace shardwise::collective
