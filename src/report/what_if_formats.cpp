#include "report/what_if_formats.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "base/statistics.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "report/markdown_page.hpp"
#include "report/text_page.hpp"

namespace shardwise {

std::string describe_recorded(const WhatIfReport& report) {
  std::string text = "As recorded, a step takes " + format_seconds(report.usual_seconds());
  if (report.inter_node_bytes > 0)
    text += fmt::format(", and {} leave each node", format_bytes(report.inter_node_bytes));
  if (report.recorded_rate) text += " at " + format_link_rate(*report.recorded_rate);
  return text + ".";
}

std::string describe_replayed(const WhatIfReport& report) {
  std::vector<std::string> changes;
  if (report.asked_rate) changes.push_back("a link of " + format_link_rate(*report.asked_rate));
  if (!report.mended_ranks.empty())
    changes.push_back(name_ranks(report.mended_ranks) + " as quick as the others");
  if (changes.empty()) return "Ask what if with --inter-node RATE or --without-straggler.";
  return fmt::format("With {}, it would take about {}: {} times the speed.",
                     fmt::join(changes, " and "), format_seconds(report.step_seconds),
                     format_number(ratio(report.usual_seconds(), report.step_seconds)));
}

Table link_table(const WhatIfReport& report) {
  Table table{"The recorded step, replayed on other links", {{"link", "step", "speed"}}};
  for (const ReplayedLink& link : report.links) {
    table.rows.push_back({format_link_rate(link.bytes_per_second),
                          format_seconds(link.step_seconds),
                          format_number(ratio(report.usual_seconds(), link.step_seconds)) + "x"});
  }
  return table;
}

namespace {

class WhatIfWriter : TextPage {
 public:
  explicit WhatIfWriter(const TextStyle& style) : TextPage(style) {}

  std::string write(const WhatIfReport& report) {
    item(describe_recorded(report), 0);
    item(describe_replayed(report), 0, kBold);
    if (!report.links.empty()) table(link_table(report));
    if (!report.caveats.empty()) out_ += '\n';
    for (const std::string& caveat : report.caveats) item(caveat, 0, kYellow);
    return std::move(out_);
  }
};

}  // namespace

std::string render_what_if_text(const WhatIfReport& report, const TextStyle& style) {
  return WhatIfWriter(style).write(report);
}

std::string render_what_if_markdown(const WhatIfReport& report, Redactor* redactor) {
  const MarkdownPage page(redactor);
  std::string out =
      fmt::format("# The recorded step, replayed\n\n{} {}\n",
                  page.escaped(describe_recorded(report)), page.escaped(describe_replayed(report)));
  if (!report.links.empty()) out += '\n' + page.rows(link_table(report));
  for (const std::string& caveat : report.caveats) out += '\n' + page.escaped(caveat) + '\n';
  return out;
}

std::string render_what_if_json(const WhatIfReport& report, const std::string& plan_json) {
  using Object = nlohmann::ordered_json;
  const auto gigabits = [](std::optional<double> rate) {
    return rate ? Object(*rate / kBytesPerGigabit) : Object();
  };
  Object json = !plan_json.empty() ? Object::parse(plan_json)
                                   : Object{{"schema", 1},
                                            {"current",
                                             {{"step_seconds", report.step_seconds},
                                              {"tokens_per_s_per_gpu", nullptr},
                                              {"peak_memory_gib", nullptr},
                                              {"inter_node_bytes", report.inter_node_bytes},
                                              {"fits", true}}},
                                            {"alternatives", Object::array()}};
  Object links = Object::array();
  for (const ReplayedLink& link : report.links)
    links.push_back(
        {{"link_gbit", gigabits(link.bytes_per_second)}, {"step_seconds", link.step_seconds}});
  json["replay"] = {{"step_seconds", report.step_seconds},
                    {"link_gbit", gigabits(report.asked_rate)},
                    {"mended_ranks", report.mended_ranks},
                    {"recorded_step_seconds", report.recorded_seconds},
                    {"profiler_seconds", report.profiler_seconds},
                    {"unchanged_step_seconds", report.unchanged_seconds},
                    {"recorded_inter_node_gbit", gigabits(report.recorded_rate)},
                    {"inter_node_bytes", report.inter_node_bytes},
                    {"links", links},
                    {"caveats", report.caveats}};
  return json.dump(2) + '\n';
}

}  // namespace shardwise
