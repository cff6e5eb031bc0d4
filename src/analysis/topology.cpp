#include "analysis/topology.hpp"

#include <set>

namespace shardwise {

Topology::Topology(const Job& job) : world_size_(job.world_size.value()) {
  for (const Timeline& timeline : job.timelines) uses_gpus_ |= timeline.device != Device::kCpu;
  nodes_ = job.nodes.value();
  ranks_per_node_ = job.gpus_per_node.value();
  if (!world_size_ && nodes_ && ranks_per_node_) world_size_ = *nodes_ * *ranks_per_node_;
  is_settled_ = nodes_ || ranks_per_node_;
  if (!ranks_per_node_) use_host_names(job);
  if (!is_settled_) use_gpu_numbering(job);
  if (!world_size_) return;
  const auto rest = [&](int known) { return (*world_size_ + known - 1) / known; };
  if (nodes_ && !ranks_per_node_) ranks_per_node_ = rest(*nodes_);
  if (ranks_per_node_ && !nodes_) nodes_ = rest(*ranks_per_node_);
}

void Topology::use_host_names(const Job& job) {
  std::map<std::string, int> numbers;
  for (const Timeline& timeline : job.timelines) {
    if (!timeline.rank || timeline.host.empty()) continue;
    node_by_rank_[*timeline.rank] =
        numbers.try_emplace(timeline.host, static_cast<int>(numbers.size())).first->second;
  }
  const bool is_whole = static_cast<int>(node_by_rank_.size()) == world_size_;
  // A stated count of nodes beats the names, which then only say how the ranks are spread.
  if (is_settled_ && !(is_whole && nodes_ == std::ssize(numbers))) node_by_rank_.clear();
  if (is_settled_ || !is_whole) return;
  nodes_ = static_cast<int>(numbers.size());
  is_settled_ = true;
  rests_on_one_host_name_ = nodes_ == 1;
}

// Launchers give rank r the GPU r mod g. Takes the largest g that fits every rank present.
void Topology::use_gpu_numbering(const Job& job) {
  const int visible = job.visible_gpus.value().value_or(0);
  if (!world_size_ || visible < 2) return;  // One visible GPU is how Slurm isolates tasks.
  for (int per_node = std::min(visible, *world_size_); per_node >= 1; --per_node) {
    int numbered = 0;
    bool fits = *world_size_ % per_node == 0;
    for (const Timeline& timeline : job.timelines) {
      if (!timeline.rank || !timeline.device_index) continue;
      fits &= *timeline.rank % per_node == *timeline.device_index;
      ++numbered;
    }
    if (!fits) continue;
    ranks_per_node_ = per_node;
    is_settled_ = numbered == *world_size_;
    return;
  }
  // ROCm numbers its GPUs after the CPUs, so nothing may fit.
  if (*world_size_ <= visible || *world_size_ % visible == 0) {
    ranks_per_node_ = std::min(visible, *world_size_);
  }
}

std::optional<int> Topology::node_of(int rank) const {
  if (static_cast<int>(node_by_rank_.size()) == world_size_) {
    const auto known = node_by_rank_.find(rank);
    return known != node_by_rank_.end() ? std::optional(known->second) : std::nullopt;
  }
  return ranks_per_node_ ? std::optional(rank / *ranks_per_node_) : std::nullopt;
}

Crossing Topology::crossing(bool across) const {
  if (is_settled_) return across ? Crossing::kAcross : Crossing::kInside;
  return across ? Crossing::kProbablyAcross : Crossing::kProbablyInside;
}

Topology::Placement Topology::place(const ProcessGroup* group, int size) const {
  Placement placement;
  std::set<int> named_hosts;
  std::set<int> nodes;
  size_t named = 0;
  if (group != nullptr) {
    for (const int rank : group->ranks) {
      if (const std::optional<int> node = node_of(rank)) nodes.insert(*node);
      if (const auto host = node_by_rank_.find(rank); host != node_by_rank_.end()) {
        named_hosts.insert(host->second);
        ++named;
      }
    }
  }
  constexpr int kMostGpusInANode = 16;
  if (named_hosts.size() > 1) {
    placement.crossing = Crossing::kAcross;
  } else if (size == 1 || (named > 0 && named == group->ranks.size())) {
    placement.crossing = Crossing::kInside;
  } else if (!nodes.empty()) {
    placement.crossing = crossing(nodes.size() > 1);
  } else if (nodes_ == 1) {
    placement.crossing = crossing(false);
  } else if (ranks_per_node_ && size > *ranks_per_node_) {
    placement.crossing = crossing(true);
  } else if ((nodes_ && size == world_size_) || (uses_gpus_ && size > kMostGpusInANode)) {
    placement.crossing = nodes_ ? crossing(true) : Crossing::kProbablyAcross;
  }
  if (nodes.size() > 1 && ranks_per_node_ && size > 0) {
    placement.groups_per_node = std::max(
        1.0, static_cast<double>(*ranks_per_node_) * static_cast<double>(nodes.size()) / size);
    placement.members_per_node = static_cast<double>(size) / static_cast<double>(nodes.size());
  } else if (ranks_per_node_ && size > *ranks_per_node_ && size == world_size_) {
    placement.members_per_node = *ranks_per_node_;
  }
  return placement;
}

}  // namespace shardwise
