#include "rules/judge.hpp"

#include <algorithm>

#include "rules/catalogue.hpp"

namespace shardwise {
namespace {

/// A suspect may be wrong, so its cost counts by half.
std::pair<bool, double> importance(const Finding& finding) {
  const double weight = finding.severity == Severity::kSuspect ? 0.5 : 1;
  return {finding.is_serious(), weight * finding.seconds_lost.value_or(0)};
}

void put_in_order(std::vector<Finding>& findings) {
  std::stable_sort(findings.begin(), findings.end(), [](const Finding& a, const Finding& b) {
    return importance(a) > importance(b);
  });
  // Moves each root cause up to just before its first symptom, then looks at the root in its turn.
  for (auto symptom = findings.begin(); symptom != findings.end();) {
    const auto root = std::find_if(symptom + 1, findings.end(),
                                   [&](const Finding& f) { return f.rule == symptom->caused_by; });
    if (root == findings.end()) {
      ++symptom;
    } else {
      std::rotate(symptom, root, root + 1);
    }
  }
}

/// A trace without steps may hold start-up, and a cut one may lack work that filled its gaps. What
/// rests on a share of their time is therefore not proven.
void allow_for_weak_input(const Analysis& analysis, Finding& finding) {
  const bool rests_on_shares = finding.rule != "launch-blocking";
  if ((!analysis.has_steps || analysis.is_partial) && rests_on_shares && finding.is_serious()) {
    finding.severity = Severity::kSuspect;
    finding.confirm.clear();
  }
  if (!analysis.has_steps) finding.seconds_lost.reset();
  if (finding.severity != Severity::kSuspect) {
    finding.confirm.clear();
  } else if (finding.confirm.empty()) {
    finding.confirm = kProfileEveryRank;
  }
}

}  // namespace

std::vector<Finding> judge(const Job& job, const Analysis& analysis) {
  std::vector<Finding> findings;
  if (analysis.ranks.empty()) return findings;
  const RuleContext context{job, analysis, findings};
  for (const Rule& rule : all_rules()) {
    if (std::optional<Finding> finding = rule.check(context)) {
      finding->rule = rule.id;
      findings.push_back(std::move(*finding));
    }
  }
  put_in_order(findings);
  for (Finding& finding : findings) allow_for_weak_input(analysis, finding);
  return findings;
}

}  // namespace shardwise
