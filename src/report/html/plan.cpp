#include <map>

#include <fmt/format.h>

#include "base/units.hpp"
#include "report/html/page.hpp"
#include "report/plan_formats.hpp"
#include "report/plan_wording.hpp"
#include "report/what_if_formats.hpp"

namespace shardwise {
namespace html {
namespace {

Chart share_chart(std::string title, const std::vector<plan_wording::Share>& shares,
                  std::string_view unit, double per_unit) {
  Json parts;
  Json values;
  for (const plan_wording::Share& share : shares) {
    // Data-parallel traffic gets the colour that transfer has in a diagnosis.
    constexpr int kColours[] = {0, 5, 2, 1, 6, 4, 3};
    parts.push_back(
        {{"name", share.label}, {"colour", kColours[parts.size() % std::size(kColours)]}});
    values.push_back(share.amount / per_unit);
  }
  return {"stack",
          std::move(title),
          "",
          {{"unit", unit},
           {"parts", std::move(parts)},
           {"rows", Json::array({Json{{"label", ""}, {"values", std::move(values)}}})}}};
}

Chart layout_chart(const predict::Plan& plan) {
  const auto point = [](const predict::Workload& workload, const predict::Prediction& prediction) {
    return Json{prediction.memory.total() / kBytesPerGibibyte, prediction.step_seconds,
                predict::describe_layout(workload)};
  };
  enum Group : std::uint8_t { kNow, kAdvised, kOther, kLayered };
  std::map<Group, Json> points;
  points[kNow].push_back(point(plan.workload, plan.current));
  for (const predict::Alternative* each : plan.ranked()) {
    if (each->workload.layout == plan.workload.layout) continue;
    const bool is_layered = each->workload.layout.compression >= predict::Compression::kLossless;
    points[each == plan.advised() ? kAdvised
           : is_layered           ? kLayered
                                  : kOther]
        .push_back(point(each->workload, each->prediction));
  }
  constexpr const char* kNames[] = {"as now", "advised", "other layouts that fit",
                                    "with the slow-link layer"};
  Json series;
  for (const auto& [group, list] : points)
    series.push_back({{"name", kNames[group]}, {"points", list}});
  const double usable =
      predict::usable_memory_bytes(*plan.workload.cluster.gpu) / kBytesPerGibibyte;
  return {"plot",
          "Layouts by speed and memory",
          "Lower is faster. These are the cost model's estimates, not measurements.",
          {{"x", {{"name", "peak memory of a GPU"}, {"unit", "gibibytes"}}},
           {"y", {{"name", "step"}, {"unit", "seconds"}}},
           {"series", std::move(series)},
           {"references",
            Json::array({Json{{"axis", "x"}, {"value", usable}, {"name", "a GPU can use"}}})}}};
}

Chart replay_chart(const WhatIfReport& report) {
  if (report.links.empty()) return {};
  Json points;
  for (const ReplayedLink& link : report.links)
    points.push_back({8 * link.bytes_per_second, link.step_seconds});
  Json series = Json::array({Json{{"name", "replayed"}, {"joined", true}, {"points", points}}});
  if (report.asked_rate)
    series.push_back(
        {{"name", "as asked"},
         {"points", Json::array({Json{8 * *report.asked_rate, report.step_seconds}})}});
  const Json recorded{{"axis", "y"}, {"value", report.usual_seconds()}, {"name", "as recorded"}};
  return {"plot",
          "The step against the link's rate",
          "",
          {{"x", {{"name", "link between nodes"}, {"unit", "bits"}, {"log", true}}},
           {"y", {{"name", "step"}, {"unit", "seconds"}}},
           {"series", std::move(series)},
           {"references", Json::array({recorded})}}};
}

void write_advice(const predict::Plan& plan, Page& page) {
  page.markup("<article class=\"note\">\n");
  page.paragraph(plan_wording::advice(plan), "lead");
  if (const predict::Alternative* best = plan.advised()) {
    page.markup("<div class=\"action fix\"><b>Change</b><div>\n");
    page.paragraph(plan_wording::settings_heading(plan));
    page.list(plan_wording::settings_of(*best, plan));
    page.markup("</div></div>\n");
  }
  page.paragraph(plan_wording::layer(plan));
  page.markup("</article>\n");
  for (const std::string& caveat : plan.current.caveats) page.paragraph(caveat, "warning");
}

void write_model(const predict::Plan& plan, Page& page) {
  write_advice(plan, page);
  page.section("layouts", "Layouts");
  page.chart(layout_chart(plan));
  page.table(plan_wording::layout_table(plan, true), true);
  page.section("now", "As now");
  page.chart(
      share_chart("Where a step goes", plan_wording::shares_of(plan.current.time), "seconds", 1));
  page.chart(share_chart("Peak memory of a GPU", plan_wording::shares_of(plan.current.memory),
                         "gibibytes", kBytesPerGibibyte));
  page.section("scaling", "Network and scaling");
  page.paragraph(plan_wording::network(plan));
  page.paragraph(plan_wording::scaling(plan));
  page.table(plan_wording::scaling_table(plan), true);
  page.section("assumed", "Assumed");
  page.paragraph(plan_wording::assumptions(plan));
}

}  // namespace
}  // namespace html

std::string render_plan_html(const predict::Plan* plan, const WhatIfReport* what_if,
                             Redactor* redactor) {
  html::Page page(redactor);
  if (what_if != nullptr) {
    const bool is_asked = what_if->asked_rate || !what_if->mended_ranks.empty();
    page.header("note", "Replayed", (is_asked ? describe_replayed : describe_recorded)(*what_if),
                (is_asked ? describe_recorded : describe_replayed)(*what_if));
    for (const std::string& caveat : what_if->caveats) page.paragraph(caveat, "warning");
    page.chart(html::replay_chart(*what_if));
    page.table(link_table(*what_if), true);
    page.section("model", "The cost model");
    if (plan != nullptr)
      page.paragraph(plan_wording::job(*plan) + ". " + plan_wording::speed(*plan), "lead");
  } else {
    const bool fits = plan->current.fits();
    page.header(fits ? "note" : "cause", fits ? "Predicted" : "Short of memory",
                (fits ? plan_wording::speed : plan_wording::memory)(*plan),
                plan_wording::job(*plan));
  }
  if (plan != nullptr) {
    const bool shows_speed = what_if == nullptr && !plan->current.fits();
    page.paragraph((shows_speed ? plan_wording::speed : plan_wording::memory)(*plan), "lead");
    html::write_model(*plan, page);
  }
  return page.finish();
}

}  // namespace shardwise
