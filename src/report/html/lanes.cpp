#include "report/html/lanes.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "analysis/breakdown.hpp"

namespace shardwise::html {
namespace {

void sort_by_time(Lane& lane) {
  std::ranges::stable_sort(lane, {}, [](const Stretch& stretch) { return stretch.span.start; });
}

/// Rounds the edges, not the lengths, so that errors do not add up.
class LanePacker {
 public:
  LanePacker(Nanos tick, Nanos grain) : tick_(tick), grain_(grain) {}

  void add(int kind, Nanos length) {
    if (length >= grain_) flush();
    pool_[static_cast<size_t>(kind)] += length;
    pooled_ += length;
    if (pooled_ >= grain_) flush();
  }

  std::vector<std::int64_t> finish() {
    flush();
    return std::move(packed_);
  }

 private:
  void flush() {
    for (size_t kind = 0; pooled_ > 0; ++kind) {
      const Nanos length = std::exchange(pool_[kind], 0);
      const std::int64_t ticks = (now_ + length) / tick_ - now_ / tick_;
      now_ += length;
      pooled_ -= length;
      if (ticks == 0) continue;
      if (packed_.empty() || packed_.back() % kKinds != static_cast<int>(kind))
        packed_.push_back(static_cast<int>(kind));
      packed_.back() += ticks * kKinds;
    }
  }

  Nanos tick_;
  Nanos grain_;
  Nanos now_ = 0;
  Nanos pooled_ = 0;
  std::array<Nanos, kKinds> pool_{};
  std::vector<std::int64_t> packed_;
};

}  // namespace

Lane work_lane(const RankAnalysis& rank, Interval window) {
  const EnumArray<Part, IntervalSet> parts = locate_parts(rank, window);
  Lane lane;
  for (const Part part : all_of_enum<Part>()) {
    for (const Interval span : parts[part].intervals())
      lane.push_back({span, static_cast<int>(part)});
  }
  sort_by_time(lane);
  return lane;
}

Lane call_lane(const RankAnalysis& rank, Interval window) {
  Lane all;
  for (const CollectiveAnalysis& entry : rank.collectives) {
    const Collective& call = *entry.collective;
    all.push_back({{call.span.start, entry.run().start}, kind_of_call(call.op, Part::kPeerWait)});
    all.push_back(
        {entry.run(), kind_of_call(call.op, entry.match == Match::kAllRanks ? Part::kTransfer
                                                                            : Part::kUnsplit)});
  }
  sort_by_time(all);
  Lane lane;
  for (const Stretch& stretch : all) {
    const Interval span = stretch.span.clipped_to(window);
    if (span.length() == 0) continue;
    lane.push_back({span, stretch.kind});
    window.start = span.end;
  }
  return lane;
}

std::vector<std::int64_t> pack_lane(const Lane& lane, Nanos origin, Nanos tick, Nanos grain) {
  LanePacker packer(tick, grain);
  for (const auto& [span, kind] : lane) {
    if (span.start > origin) packer.add(kNothing, span.start - origin);
    packer.add(kind, span.length());
    origin = span.end;
  }
  return packer.finish();
}

}  // namespace shardwise::html
