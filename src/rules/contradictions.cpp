#include "rules/contradictions.hpp"

#include <set>

#include <fmt/format.h>

#include "base/text.hpp"

namespace shardwise {
namespace {

template <typename Value>
void report_disagreement(std::string_view subject, const Fact<Value>& fact,
                         std::vector<std::string>& warnings) {
  const auto& all = fact.statements();
  if (all.size() < 2) return;
  warnings.push_back(
      fmt::format("The inputs disagree on {}: {} in {}, but {} in {}. Are they from one run?",
                  subject, all[0].value, all[0].source.path, all[1].value, all[1].source.path));
}

}  // namespace

std::vector<std::string> find_contradictions(const Job& job, const Analysis& analysis) {
  std::vector<std::string> warnings;
  report_disagreement("the world size", job.world_size, warnings);
  report_disagreement("the NCCL version", job.nccl_version, warnings);
  report_disagreement("the GPU", job.gpu_name, warnings);

  const std::optional<Strategy> told = job.strategy.value();
  const std::optional<Strategy> shown = analysis.layout.strategy;
  if (told && shown && told != shown) {
    warnings.push_back(fmt::format("--strategy says {}, but the traces show {}.", name_of(*told),
                                   name_of(*shown)));
  }
  const std::optional<int> nodes = job.nodes.value();
  const std::optional<int> per_node = job.gpus_per_node.value();
  const std::optional<int> world = job.world_size.value();
  const int divisor = nodes.value_or(1) * per_node.value_or(1);
  if (world && (nodes && per_node ? divisor != *world : *world % divisor != 0)) {
    warnings.push_back(
        fmt::format("--nodes and --gpus-per-node do not fit the {} that the traces state.",
                    counted(*world, "rank")));
  }
  std::set<std::string_view> hosts;
  for (const Timeline& timeline : job.timelines) {
    if (!timeline.host.empty()) hosts.insert(timeline.host);
  }
  if (nodes && std::ssize(hosts) > *nodes) {
    warnings.push_back(
        fmt::format("--nodes says {}, but the traces name {} hosts.", *nodes, hosts.size()));
  }
  return warnings;
}

}  // namespace shardwise
