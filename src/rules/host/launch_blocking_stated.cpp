#include <fmt/format.h>

#include "base/text.hpp"
#include "base/units.hpp"
#include "rules/catalogue.hpp"
#include "rules/stated_facts.hpp"

namespace shardwise {

std::optional<Finding> check_stated_launch_blocking(const RuleContext& context) {
  for (const std::string_view name :
       {"CUDA_LAUNCH_BLOCKING", "HIP_LAUNCH_BLOCKING", "AMD_SERIALIZE_KERNEL"}) {
    const std::optional<SetVariable> variable = find_variable(context.job, name, is_switched_on);
    if (!variable) continue;
    return Finding{.severity = severity_of(variable->source),
                   .summary = variable->setting() +
                              " makes the host wait for every kernel, so nothing overlaps",
                   .evidence = variable->evidence(),
                   .fix = variable->removal() + ".",
                   .confirm = variable->check()};
  }
  return {};
}

}  // namespace shardwise
