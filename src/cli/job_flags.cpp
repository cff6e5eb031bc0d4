#include "cli/job_flags.hpp"

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace shardwise {
namespace {

int parse_count(std::string_view text) {
  constexpr int kLargest = 40'000;  // Two counts multiply to a world size.
  const std::int64_t value = leading_integer(text).value_or(0);
  if (value < 1 || value > kLargest || !std::all_of(text.begin(), text.end(), is_digit)) {
    throw UsageError(fmt::format("'{}' is not a whole number from 1 to {}", text, kLargest));
  }
  return static_cast<int>(value);
}

template <typename Enum>
auto choice_by(std::optional<Enum> (*parse)(std::string_view)) {
  return [parse](std::string_view text) {
    if (const std::optional<Enum> value = parse(text)) return *value;
    std::vector<std::string_view> names;
    for (const Enum member : all_of_enum<Enum>()) names.push_back(name_of(member));
    throw UsageError(fmt::format("'{}' is not one of {}", text, fmt::join(names, ", ")));
  };
}

template <typename Value, typename Parse>
void state_flag(const char* flag, const std::optional<std::string>& text, Parse parse,
                Fact<Value>& fact) {
  if (!text) return;
  try {
    fact.state(parse(*text), {flag, Strength::kFlag});
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("{}: {}", flag, error.what()));
  }
}

}  // namespace

void state_flags(const JobFlags& flags, Job& job) {
  state_flag("--nodes", flags.nodes, parse_count, job.nodes);
  state_flag("--gpus-per-node", flags.gpus_per_node, parse_count, job.gpus_per_node);
  state_flag("--tp", flags.tensor_parallel, parse_count, job.tensor_parallel);
  state_flag("--inter-node", flags.inter_node, parse_link_rate, job.link_bytes_per_second);
  state_flag("--network", flags.network, choice_by(parse_network), job.network);
  state_flag("--strategy", flags.strategy, choice_by(parse_strategy), job.strategy);
}

}  // namespace shardwise
