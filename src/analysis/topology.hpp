#pragma once

#include <map>
#include <optional>
#include <string>

#include "job/job.hpp"

namespace shardwise {

enum class Crossing : std::uint8_t { kUnknown, kInside, kProbablyInside, kProbablyAcross, kAcross };

inline bool is_across(Crossing crossing) { return crossing >= Crossing::kProbablyAcross; }

/// Which ranks share a node. Flags and host names settle it; GPU numbering only suggests it, unless
/// every rank is there to show its own.
class Topology {
 public:
  Topology() = default;
  explicit Topology(const Job& job);

  std::optional<int> world_size() const { return world_size_; }
  /// Only where it is settled.
  std::optional<int> nodes() const { return is_settled_ ? nodes_ : std::nullopt; }
  /// Settled or suggested.
  std::optional<int> ranks_per_node() const { return ranks_per_node_; }
  /// True where one node is known only because all ranks report one host name, which containers on
  /// different machines can do too.
  bool rests_on_one_host_name() const { return rests_on_one_host_name_; }

  /// Settled or suggested.
  std::optional<int> node_of(int rank) const;

  struct Placement {
    Crossing crossing = Crossing::kUnknown;
    /// How many groups like this one share a node's link: 8 where each has one rank on the node.
    double groups_per_node = 1;
    double members_per_node = 1;
  };
  /// `group` may be null, and `size` zero, where unknown.
  Placement place(const ProcessGroup* group, int size) const;

 private:
  void use_host_names(const Job& job);
  void use_gpu_numbering(const Job& job);
  Crossing crossing(bool across) const;

  std::optional<int> world_size_;
  std::optional<int> nodes_;
  std::optional<int> ranks_per_node_;
  bool is_settled_ = false;
  bool rests_on_one_host_name_ = false;
  bool uses_gpus_ = false;
  std::map<int, int> node_by_rank_;  ///< from host names, for the ranks that are present
};

}  // namespace shardwise
