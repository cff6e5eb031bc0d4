#include "collective/shard_cache.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "codec/checksum.hpp"

namespace shardwise::collective {

std::optional<ShardStore::Views> ShardStore::open(Slots slots, Shard shard) {
  const auto base = static_cast<size_t>(slots.base);
  const auto store = static_cast<size_t>(slots.store);
  if (slots.base != kNoSlot && (base >= size() || shards_[base].size() != shard.bytes())) return {};
  if (slots.store != kNoSlot && store > size()) return {};
  Views views;
  if (slots.store != kNoSlot) {
    if (store == size()) shards_.emplace_back();
    if (shards_[store].size() != shard.bytes())
      shards_[store] = std::vector<std::byte>(shard.bytes());
    views.store = shards_[store];
  }
  if (slots.base != kNoSlot) views.base = shards_[base];
  return views;
}

SlotChooser::SlotChooser(std::shared_ptr<CacheBudget> budget, size_t copies)
    : budget_(std::move(budget)), copies_(copies) {}

SlotChooser::~SlotChooser() {
  for (const Entry& entry : entries_) budget_->used -= copies_ * entry.shard.bytes();
}

SlotChooser::Sample SlotChooser::sample_of(Shard shard, Bytes values) {
  Sample sample{};
  const size_t width = codec::size_of(shard.element);
  const size_t stride = std::max<size_t>(shard.count / kSampled, 1);
  for (size_t i = 0; i < std::min(kSampled, shard.count); ++i) {
    // Off the grid, which could otherwise fall on one column of a matrix.
    const size_t position = i * stride + i * 7919 % stride;
    std::memcpy(&sample[i], &values[position * width], width);
  }
  return sample;
}

/// The mean place of the highest bit that differs. Zeros that agree are padding, and say nothing.
double SlotChooser::distance(const Sample& one, const Sample& other) {
  unsigned bits = 0;
  unsigned counted = 0;
  for (size_t i = 0; i < kSampled; ++i) {
    bits += std::bit_width(one[i] ^ other[i]);
    counted += (one[i] | other[i]) != 0 ? 1 : 0;
  }
  return counted > 0 ? 1.0 * bits / counted : 0;
}

Slots SlotChooser::choose(Shard shard, Bytes values, const ShardStore& sent) {
  ++calls_;
  const Sample sample = sample_of(shard, values);
  // Unrelated weights differ about 3 bits below the top, and those one step apart 10 or more.
  double nearest = 8.0 * static_cast<double>(codec::size_of(shard.element)) - 6;
  Slots slots;
  for (size_t slot = 0; slot < entries_.size(); ++slot) {
    Entry& entry = entries_[slot];
    if (entry.shard != shard) continue;
    const double apart = distance(sample, entry.sample);
    const auto number = static_cast<std::int32_t>(slot);
    if (apart == 0 && std::memcmp(values.data(), sent.content(slot).data(), values.size()) == 0) {
      entry.last_use = calls_;
      return {number, number};
    }
    if (apart < nearest) slots.base = number;
    nearest = std::min(nearest, apart);
  }

  // Content that a slot has lost and now gets back shows that two buffers share it, as layers do
  // that began as copies of each other. The second then gets its own.
  const std::uint64_t checksum = codec::checksum(values);
  const bool continues =
      slots.base != kNoSlot && std::ranges::none_of(entries_, [&](const Entry& entry) {
        return std::ranges::count(entry.checksums, checksum) > 0;
      });
  if (slots.base != kNoSlot) entries_[static_cast<size_t>(slots.base)].last_use = calls_;
  slots.store = continues ? slots.base : free_slot(shard);
  if (slots.store == kNoSlot) return slots;

  constexpr size_t kMostRemembered = 256;
  Entry& entry = entries_[static_cast<size_t>(slots.store)];
  entry.sample = sample;
  entry.last_use = calls_;
  if (entry.checksums.size() == kMostRemembered) entry.checksums.pop_front();
  entry.checksums.push_back(checksum);
  return slots;
}

// Training visits its shards in a cycle, so evicting the oldest would evict each one just before
// its turn. A full cache therefore gives up only what has missed several cycles.
std::int32_t SlotChooser::free_slot(Shard shard) {
  constexpr size_t kMostSlots = 4096;
  const std::uint64_t needed = copies_ * shard.bytes();
  if (budget_->used + needed <= budget_->limit && entries_.size() < kMostSlots) {
    budget_->used += needed;
    entries_.push_back({shard});
    return static_cast<std::int32_t>(entries_.size() - 1);
  }
  const auto oldest = std::ranges::min_element(entries_, {}, &Entry::last_use);
  if (oldest == entries_.end() ||
      calls_ - oldest->last_use < std::max<size_t>(1024, 4 * entries_.size()))
    return kNoSlot;
  const std::uint64_t freed = copies_ * oldest->shard.bytes();
  if (budget_->used - freed + needed > budget_->limit) return kNoSlot;
  budget_->used += needed - freed;
  *oldest = {shard};
  return static_cast<std::int32_t>(oldest - entries_.begin());
}

}  // namespace shardwise::collective
