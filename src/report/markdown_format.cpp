#include <fmt/format.h>

#include "base/secrets.hpp"
#include "base/statistics.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "report/formats.hpp"
#include "report/tables.hpp"
#include "report/wording.hpp"

namespace shardwise {
namespace {

/// Text that no Markdown renderer takes for markup, HTML, a link or a mention.
std::string escaped(std::string_view text) {
  const std::string safe = safe_to_show(text);
  std::string result;
  for (size_t i = 0; i < safe.size(); ++i) {
    const char c = safe[i];
    const bool makes_link =
        safe.compare(i, 3, "://") == 0 || (i >= 3 && safe.compare(i - 3, 4, "www.") == 0);
    if (c == '<' || c == '>' || c == '&') {
      result += c == '&' ? "&amp;" : (c == '<' ? "&lt;" : "&gt;");
    } else if (makes_link || contains("\\`*_[]|~#$@!", {&c, 1})) {
      result += {'\\', c};
    } else {
      result += c;
    }
  }
  return result;
}

std::string markdown_table(const Table& table) {
  std::string out;
  for (const std::vector<std::string>& row : table.rows) {
    for (const std::string& cell : row) out += "| " + escaped(cell) + " ";
    out += "|\n";
    if (&row != table.rows.data()) continue;
    for (size_t i = 0; i < row.size(); ++i) out += "|---";
    out += "|\n";
  }
  return out;
}

Table breakdown_table(const Analysis& analysis) {
  Table table{.rows = {{"part", "time", "share"}}};
  for (const Part part : all_of_enum<Part>()) {
    if (analysis.mean[part] <= 0) continue;
    table.rows.push_back({std::string(label_of(part)), format_seconds(analysis.mean[part]),
                          format_percent(ratio(analysis.mean[part], analysis.step_seconds()))});
  }
  return table;
}

std::string markdown_finding(const Finding& finding, const Report& report) {
  std::string out = fmt::format("\n## {}: `{}`\n\n**Finding:** {}", name_of(finding.severity),
                                finding.rule, escaped(finding.summary));
  if (const std::string cost = describe_cost(finding, report); !cost.empty()) out += "; it " + cost;
  out += ".\n\n";
  for (const Evidence& evidence : finding.evidence) {
    out += fmt::format("- From {}: {}\n", escaped(describe_source(evidence, false)),
                       escaped(evidence.text));
  }
  if (!finding.confirm.empty()) out += fmt::format("\n**Confirm:** {}\n", escaped(finding.confirm));
  return out + fmt::format("\n**Fix:** {}\n", escaped(finding.fix));
}

}  // namespace

std::string render_markdown(const Report& report) {
  std::string out = fmt::format("# {}\n\n{}\n", escaped(describe_job(report)),
                                trim(describe_step(report) + " " + describe_verdict(report)));
  if (report.analysis.has_breakdown())
    out += '\n' + markdown_table(breakdown_table(report.analysis));
  for (const std::string& warning : report.warnings)
    out += "\n**Warning:** " + escaped(warning) + '\n';
  for (const Finding& finding : report.findings) out += markdown_finding(finding, report);
  if (!report.unchecked.empty()) out += "\n## Not checked\n\n";
  for (const Unchecked& gap : report.unchecked)
    out += "- " + escaped(gap.what + " " + gap.remedy) + '\n';
  for (const Table& table : detail_tables(report)) {
    out += fmt::format("\n## {}\n\n{}", escaped(table.title), markdown_table(table));
  }
  return out + '\n' + escaped(describe_inputs(report)) + '\n';
}

}  // namespace shardwise
