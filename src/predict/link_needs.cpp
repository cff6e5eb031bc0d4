#include "predict/link_needs.hpp"

#include <cmath>

#include "predict/collectives.hpp"
#include "predict/schedule.hpp"

namespace shardwise::predict {
namespace {

constexpr double kPerfectLinkRate = 1e15;

bool depends_on_link(const Workload& workload) {
  return !check_workload(workload) && workload.cluster.gpu && inter_node_bytes(workload) > 0;
}

double step_at_rate(Workload workload, double bytes_per_second) {
  workload.cluster.delivered_bytes_per_second = bytes_per_second;
  return simulate_step(workload).total();
}

/// A step never gets longer on a faster link, so bisection finds the rate.
double rate_for_step(const Workload& workload, double step_seconds) {
  double slow = 1;
  double fast = kPerfectLinkRate;
  while (fast > slow * 1.0001) {
    const double middle = std::sqrt(slow * fast);
    (step_at_rate(workload, middle) > step_seconds ? slow : fast) = middle;
  }
  return fast;
}

}  // namespace

std::optional<double> implied_link_rate(const Workload& workload, double step_seconds) {
  constexpr double kLeastTellingSlowdown = 1.25;
  if (!depends_on_link(workload)) return {};
  if (!(step_seconds > kLeastTellingSlowdown * step_at_rate(workload, kPerfectLinkRate))) return {};
  return rate_for_step(workload, step_seconds);
}

std::optional<double> sufficient_link_rate(const Workload& workload) {
  if (!depends_on_link(workload)) return {};
  return rate_for_step(workload, 1.1 * step_at_rate(workload, kPerfectLinkRate));
}

}  // namespace shardwise::predict
