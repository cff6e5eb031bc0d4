#include <fmt/format.h>

#include "report/markdown_page.hpp"
#include "report/plan_formats.hpp"
#include "report/plan_wording.hpp"

namespace shardwise {

std::string render_plan_markdown(const predict::Plan& plan, Redactor* redactor) {
  const MarkdownPage page(redactor);
  std::string out = fmt::format("# {}\n", page.escaped(plan_wording::job(plan)));
  const auto paragraph = [&](std::string_view text) {
    if (!text.empty()) out += '\n' + page.escaped(text) + '\n';
  };
  paragraph(plan_wording::memory(plan) + ' ' + plan_wording::speed(plan));
  paragraph(plan_wording::advice(plan));
  if (const predict::Alternative* best = plan.advised()) {
    paragraph(plan_wording::settings_heading(plan));
    out += '\n';
    for (const std::string& setting : plan_wording::settings_of(*best, plan)) {
      out += "- " + page.escaped(setting) + '\n';
    }
  }
  paragraph(plan_wording::layer(plan));
  paragraph(plan_wording::network(plan));
  paragraph(plan_wording::scaling(plan));
  for (const std::string& caveat : plan.current.caveats) paragraph(caveat);
  out += "\n**Assumed:** " + page.escaped(plan_wording::assumptions(plan)) + '\n';
  for (const Table& table :
       {plan_wording::time_table(plan), plan_wording::memory_table(plan),
        plan_wording::layout_table(plan, true), plan_wording::scaling_table(plan)}) {
    if (table.rows.size() < 2) continue;
    out += page.section(table);
  }
  return out;
}

}  // namespace shardwise
