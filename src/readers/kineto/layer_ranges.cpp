#include "readers/kineto/layer_ranges.hpp"

#include <algorithm>

#include "base/interval_set.hpp"
#include "base/text.hpp"

namespace shardwise::kineto {
namespace {

/// "shardwise:all_gather(elements=8 dtype=bf16 group=0 ppm=70000 link=25000000)".
Collective read_layer_range(const Event& range, std::string_view name, const Header& header) {
  const size_t open = std::min(name.find('('), name.size());
  const auto value = [&](std::string_view key) {
    for (const std::string_view word : split(name.substr(open, name.rfind(')') - open), ' ')) {
      if (const size_t at = word.find(key); at <= 1) return word.substr(at + key.size());
    }
    return std::string_view();
  };
  const auto number = [&](std::string_view key) {
    return std::clamp<std::int64_t>(leading_integer(value(key)).value_or(0), 0,
                                    std::int64_t{1} << 48);
  };
  const CollectiveOp op = parse_collective_op(name.substr(0, open));
  Collective collective{.span = range.span(),
                        .issued = range.start,
                        .elements = number("elements="),
                        .op = op,
                        .wire_op = op,
                        .dtype = parse_dtype(value("dtype=")),
                        .over_gloo = true,
                        .layer = LayerUse{static_cast<float>(number("ppm=")) / 1e6F,
                                          static_cast<float>(number("link="))}};
  for (const GroupPointer& group : header.groups) {
    if (group->name != value("group=")) continue;
    collective.group = group;
    collective.group_size = group->size;
  }
  return collective;
}

}  // namespace

void add_layer_collectives(const RankEvents& events, const Names& names, const Header& header,
                           std::vector<Collective>& collectives) {
  std::vector<Collective> layered;
  IntervalSet spans;
  for (const Event& range : events.collective_ranges) {
    if (range.role != Role::kLayerRange) continue;
    layered.push_back(read_layer_range(range, names.texts[range.name], header));
    spans.append(range.span());
  }
  if (layered.empty()) return;
  std::erase_if(collectives, [&](const Collective& other) {
    const bool names_no_group = !other.group || other.group->inferred || other.group->name.empty();
    return !other.over_gloo && names_no_group && spans.contains(other.issued);
  });
  collectives.insert(collectives.end(), layered.begin(), layered.end());
  std::ranges::stable_sort(collectives, {}, &Collective::issued);
}

}  // namespace shardwise::kineto
