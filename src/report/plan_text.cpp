#include "base/units.hpp"
#include "report/plan_formats.hpp"
#include "report/plan_wording.hpp"
#include "report/text_page.hpp"

namespace shardwise {
namespace {

class PlanTextWriter : TextPage {
 public:
  PlanTextWriter(const predict::Plan& plan, const TextStyle& style)
      : TextPage(style), plan_(plan) {}

  std::string write() {
    verdict();
    out_ += '\n';
    for (const plan_wording::Share& part : plan_wording::shares_of(plan_.current.time)) {
      const double share = part.amount / plan_.current.step_seconds;
      if (share >= 0.005) bar(part.label, format_seconds(part.amount), share);
    }
    tables();
    out_ += '\n';
    sentence(plan_wording::network(plan_));
    sentence(plan_wording::scaling(plan_));
    for (const std::string& caveat : plan_.current.caveats) sentence(caveat, kYellow);
    sentence("Assumed: " + plan_wording::assumptions(plan_));
    if (!style_.details) sentence("More: --details", kDim);
    return std::move(out_);
  }

 private:
  void sentence(std::string_view text, std::string_view colour = {}) {
    if (!text.empty()) item(text, 0, colour);
  }

  void verdict() {
    sentence(plan_wording::job(plan_), kBold);
    if (!plan_.current.fits()) sentence(plan_wording::memory(plan_), kRed);
    sentence(plan_wording::speed(plan_), kBold);
    if (plan_.current.fits()) sentence(plan_wording::memory(plan_));
    sentence(plan_wording::advice(plan_), kBold);
    if (const predict::Alternative* best = plan_.advised()) {
      sentence(plan_wording::settings_heading(plan_));
      for (const std::string& setting : plan_wording::settings_of(*best, plan_)) {
        item("- " + setting, 2);
      }
    }
    sentence(plan_wording::layer(plan_));
  }

  void tables() {
    if (!plan_.alternatives.empty()) table(plan_wording::layout_table(plan_, style_.details));
    if (!style_.details) return;
    table(plan_wording::memory_table(plan_));
    table(plan_wording::scaling_table(plan_));
  }

  const predict::Plan& plan_;
};

}  // namespace

std::string render_plan_text(const predict::Plan& plan, const TextStyle& style) {
  return PlanTextWriter(plan, style).write();
}

}  // namespace shardwise
