#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>

#include "collective/engine.hpp"
#include "collective/placement.hpp"

namespace shardwise::testing {

using Buffer = std::vector<std::byte>;

Buffer packed(const std::vector<float>& values, codec::Element element);
std::vector<float> unpacked(codec::Bytes bytes, codec::Element element);

/// The slow-link layer's engines with a thread for each rank. Like Gloo, its rails hold a message
/// back until the receiver has asked for it.
class ThreadCluster {
 public:
  /// One buffer for each rank.
  using Buffers = std::vector<Buffer>;

  ThreadCluster(const std::vector<std::string>& node_names, const collective::Settings& settings,
                std::uint64_t cache_limit = std::uint64_t{1} << 40);
  ThreadCluster(const ThreadCluster&) = delete;
  ThreadCluster& operator=(const ThreadCluster&) = delete;
  ~ThreadCluster();

  // Each throws the first exception of any rank.
  Buffers all_gather(const Buffers& shards, codec::Element element);
  Buffers reduce_scatter(const Buffers& inputs, const collective::Reduction& reduction);
  Buffers all_reduce(const Buffers& inputs, const collective::Reduction& reduction);
  void hold(const Buffers& inputs, const collective::Reduction& reduction);

  collective::Engine& engine(size_t rank) { return *engines_[rank]; }
  std::uint64_t cache_bytes(size_t rank) const { return budgets_[rank]->used; }
  /// By all ranks, since the last call.
  std::uint64_t take_bytes_sent();

  /// May change each message as it arrives.
  std::function<void(int from, int to, codec::MutableBytes)> tamper;

 private:
  class ThreadRail;
  class SharedLeg;
  using Body = std::function<void(collective::Engine&, collective::NodeLeg&, size_t rank)>;
  Buffers run(const Buffers& inputs, collective::Shard shard, size_t output_shards,
              const Body& body);

  struct Post {
    codec::MutableBytes memory;
    bool* is_done;
  };
  struct Wire {
    std::deque<Post> sends;
    std::deque<Post> receives;
  };

  collective::Placement placement_;
  std::mutex mutex_;
  std::condition_variable moved_;
  std::map<std::pair<int, int>, Wire> wires_;
  bool has_failed_ = false;
  std::uint64_t counted_bytes_ = 0;
  std::vector<std::unique_ptr<ThreadRail>> rails_;
  std::vector<std::shared_ptr<collective::CacheBudget>> budgets_;
  std::vector<std::unique_ptr<collective::Engine>> engines_;
};

}  // namespace shardwise::testing
