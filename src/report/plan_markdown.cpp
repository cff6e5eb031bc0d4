#include <fmt/format.h>

#include "report/markdown_text.hpp"
#include "report/plan_formats.hpp"
#include "report/plan_wording.hpp"

namespace shardwise {

std::string render_plan_markdown(const predict::Plan& plan) {
  std::string out = fmt::format("# {}\n", escaped(plan_wording::job(plan)));
  const auto paragraph = [&](std::string_view text) {
    if (!text.empty()) out += '\n' + escaped(text) + '\n';
  };
  paragraph(plan_wording::memory(plan) + ' ' + plan_wording::speed(plan));
  paragraph(plan_wording::advice(plan));
  if (const predict::Alternative* best = plan.advised()) {
    paragraph(plan_wording::settings_heading(plan));
    out += '\n';
    for (const std::string& setting : plan_wording::settings_of(*best, plan)) {
      out += "- " + escaped(setting) + '\n';
    }
  }
  paragraph(plan_wording::layer(plan));
  paragraph(plan_wording::network(plan));
  paragraph(plan_wording::scaling(plan));
  for (const std::string& caveat : plan.current.caveats) paragraph(caveat);
  out += "\n**Assumed:** " + escaped(plan_wording::assumptions(plan)) + '\n';
  for (const Table& table :
       {plan_wording::time_table(plan), plan_wording::memory_table(plan),
        plan_wording::layout_table(plan, true), plan_wording::scaling_table(plan)}) {
    if (table.rows.size() < 2) continue;
    out += fmt::format("\n## {}\n\n{}", escaped(table.title), markdown_table(table));
  }
  return out;
}

}  // namespace shardwise
