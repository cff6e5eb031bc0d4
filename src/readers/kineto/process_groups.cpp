#include "readers/kineto/process_groups.hpp"

#include <map>
#include <set>
#include <tuple>

#include "base/text.hpp"
#include "readers/kineto/values.hpp"

namespace shardwise::kineto {
namespace {

/// A gather's output is its input times the group's size, and a scatter's the reverse.
int size_from_shapes(const DraftCollective& draft) {
  const CollectiveOp op = draft.collective.op;
  if (op != CollectiveOp::kAllGather && op != CollectiveOp::kReduceScatter) return 0;
  const auto [part, whole] =
      std::minmax(draft.details.input_elements, draft.details.output_elements);
  const bool divides = part > 0 && whole % part == 0 && whole > part && whole / part < kMostRanks;
  return divides ? static_cast<int>(whole / part) : 0;
}

class GroupResolver {
 public:
  GroupResolver(const Names& names, const Header& header, std::optional<int> rank)
      : names_(names), members_(*header.members), world_size_(header.world_size.value_or(0)) {
    for (const GroupPointer& group : header.groups) {
      const bool is_ours = !rank || group->ranks.empty() ||
                           std::binary_search(group->ranks.begin(), group->ranks.end(), *rank);
      if (is_ours) listed_.push_back(group);
    }
  }

  GroupPointer stated(const CollectiveDetails& details) {
    if (details.group_name == 0 && details.group_ranks == 0) return nullptr;
    GroupPointer& known = stated_[{details.group_name, details.group_ranks, details.group_size,
                                   details.first_rank, details.rank_stride}];
    if (known) return known;
    ProcessGroup group{
        .name = std::string(names_.texts[details.group_name]),
        .description = std::string(names_.texts[details.group_description]),
        .ranks = parse_rank_list(names_.texts[details.group_ranks], details.group_size),
        .size = details.group_size};
    for (const GroupPointer& listed : listed_) {
      if (listed->name != group.name) continue;
      if (group.ranks.empty()) group.ranks = listed->ranks;
      if (group.description.empty()) group.description = listed->description;
    }
    if (group.ranks.empty()) {
      const int stride = group.size == world_size_ ? 1 : details.rank_stride;
      group.ranks = strided_ranks(details.first_rank, stride, group.size);
    }
    if (!group.ranks.empty()) group.size = static_cast<int>(group.ranks.size());
    return known = members_.keep(std::move(group));
  }

  /// The one group of `size` ranks, where zero stands for any size above one. Among several, the
  /// one whose description holds `hint`.
  GroupPointer only_one_of(int size, std::string_view hint) {
    const auto [known, is_new] = inferred_.try_emplace({size, hint});
    if (!is_new) return known->second;
    std::vector<GroupPointer> candidates;
    for (const GroupPointer& group : listed_) {
      if (size == 0 ? group->size > 1 : group->size == size) candidates.push_back(group);
    }
    if (!have_same_ranks(candidates) && !hint.empty()) {
      std::erase_if(candidates, [&](auto& group) { return !contains(group->description, hint); });
    }
    ProcessGroup group;
    if (have_same_ranks(candidates)) {
      group = *candidates.front();
    } else if (size > 0 && size == world_size_) {
      group.size = size;
    } else {
      return nullptr;
    }
    if (group.size == world_size_) group.ranks = strided_ranks(0, 1, world_size_);
    group.inferred = true;
    return known->second = members_.keep(std::move(group));
  }

  int world_size() const { return world_size_; }

 private:
  static bool have_same_ranks(const std::vector<GroupPointer>& groups) {
    return !groups.empty() && std::all_of(groups.begin(), groups.end(), [&](auto& group) {
      return group->ranks == groups.front()->ranks && group->size == groups.front()->size;
    });
  }

  const Names& names_;
  MemberCount& members_;
  int world_size_;
  std::vector<GroupPointer> listed_;
  std::map<std::tuple<std::uint32_t, std::uint32_t, int, int, int>, GroupPointer> stated_;
  std::map<std::pair<int, std::string_view>, GroupPointer> inferred_;
};

/// Each Gloo worker thread serves one group, and so does each NCCL stream unless collectives run
/// on the compute stream. A track that shows two groups says nothing.
void spread_along_tracks(std::vector<DraftCollective>& drafts) {
  std::map<std::uint32_t, const Collective*> example;
  std::set<std::uint32_t> shared;
  for (const DraftCollective& draft : drafts) {
    const Collective& ours = draft.collective;
    if (ours.group_size == 0) continue;
    const Collective& first = *example.try_emplace(draft.track, &ours).first->second;
    if (first.group != ours.group || first.group_size != ours.group_size)
      shared.insert(draft.track);
  }
  for (DraftCollective& draft : drafts) {
    const auto known = example.find(draft.track);
    if (draft.collective.group_size > 0 || known == example.end() || shared.contains(draft.track)) {
      continue;
    }
    draft.collective.group = known->second->group;
    draft.collective.group_size = known->second->group_size;
  }
}

/// Hybrid sharding all-reduces each reduce-scatter's output among the replicas.
void find_replica_groups(std::vector<DraftCollective>& drafts, GroupResolver& resolver) {
  std::map<std::int64_t, int> shard_group_sizes;
  for (DraftCollective& draft : drafts) {
    Collective& collective = draft.collective;
    if (collective.op == CollectiveOp::kReduceScatter && collective.group_size > 0) {
      shard_group_sizes[draft.details.input_elements / collective.group_size] =
          collective.group_size;
    }
    const auto shard = shard_group_sizes.find(draft.details.input_elements);
    if (collective.op != CollectiveOp::kAllReduce || collective.group_size > 0 ||
        shard == shard_group_sizes.end() || resolver.world_size() <= shard->second) {
      continue;
    }
    collective.group = resolver.only_one_of(resolver.world_size() / shard->second, "replica");
    if (collective.group) collective.group_size = collective.group->size;
  }
}

}  // namespace

void assign_groups(std::vector<DraftCollective>& drafts, const Names& names, const Header& header,
                   std::optional<int> rank) {
  GroupResolver resolver(names, header, rank);
  for (DraftCollective& draft : drafts) {
    Collective& collective = draft.collective;
    const int size =
        draft.details.group_size > 0 ? draft.details.group_size : size_from_shapes(draft);
    collective.group = resolver.stated(draft.details);
    if (!collective.group) collective.group = resolver.only_one_of(size, size > 0 ? "shard" : "");
    collective.group_size = collective.group ? collective.group->size : size;
  }
  spread_along_tracks(drafts);
  find_replica_groups(drafts, resolver);
  spread_along_tracks(drafts);
}

}  // namespace shardwise::kineto
