#pragma once

#include <string>
#include <vector>

namespace shardwise::collective {

/// Which ranks of a group share a node. Ranks with the same place on their nodes form a rail, and
/// only rails cross the network.
class Placement {
 public:
  /// One text for each rank, equal for those that share a node. They need not be neighbours.
  explicit Placement(const std::vector<std::string>& node_names);

  int nodes() const { return static_cast<int>(ranks_by_node_.size()); }
  /// Two levels need as many ranks on each node as on every other.
  bool is_even() const;
  int node_of(int rank) const { return nodes_by_rank_.at(static_cast<size_t>(rank)); }
  /// In rising order.
  const std::vector<int>& ranks_on(int node) const {
    return ranks_by_node_.at(static_cast<size_t>(node));
  }
  int place_on_node(int rank) const;

  // These two need an even placement.
  /// In the order of the nodes.
  std::vector<int> rail_of(int rank) const;
  /// Every rank, one rail after the other.
  std::vector<int> ranks_by_rail() const;

 private:
  std::vector<int> nodes_by_rank_;
  std::vector<std::vector<int>> ranks_by_node_;
};

}  // namespace shardwise::collective
