#include "collective/placement.hpp"

#include <algorithm>
#include <map>

namespace shardwise::collective {

Placement::Placement(const std::vector<std::string>& node_names) {
  std::map<std::string, int> numbers;
  for (const std::string& name : node_names) {
    const auto [entry, is_new] = numbers.try_emplace(name, nodes());
    if (is_new) ranks_by_node_.emplace_back();
    ranks_by_node_[static_cast<size_t>(entry->second)].push_back(
        static_cast<int>(nodes_by_rank_.size()));
    nodes_by_rank_.push_back(entry->second);
  }
}

bool Placement::is_even() const {
  return std::all_of(ranks_by_node_.begin(), ranks_by_node_.end(),
                     [&](const auto& ranks) { return ranks.size() == ranks_by_node_[0].size(); });
}

int Placement::place_on_node(int rank) const {
  const std::vector<int>& ranks = ranks_on(node_of(rank));
  return static_cast<int>(std::find(ranks.begin(), ranks.end(), rank) - ranks.begin());
}

std::vector<int> Placement::rail_of(int rank) const {
  const auto place = static_cast<size_t>(place_on_node(rank));
  std::vector<int> rail;
  for (const std::vector<int>& ranks : ranks_by_node_) rail.push_back(ranks.at(place));
  return rail;
}

std::vector<int> Placement::ranks_by_rail() const {
  std::vector<int> order;
  for (const int rank : ranks_on(0)) {
    const std::vector<int> rail = rail_of(rank);
    order.insert(order.end(), rail.begin(), rail.end());
  }
  return order;
}

}  // namespace shardwise::collective
