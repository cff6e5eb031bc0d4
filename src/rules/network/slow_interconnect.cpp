#include <fmt/format.h>

#include "analysis/link_rate.hpp"
#include "base/units.hpp"
#include "rules/catalogue.hpp"
#include "rules/stated_facts.hpp"

namespace shardwise {
namespace {

constexpr double kLeastExposedShare = 0.15;

/// Whether the rate, and not the job's appetite, is what is wrong.
bool is_slow_between_nodes(const RuleContext& context, const LinkRate& link) {
  const double gigabits = link.typical / kBytesPerGigabit;
  if (link.typical < 0.5 * context.job.link_bytes_per_second.value().value_or(0)) return true;
  if (!context.on_gpu()) {
    // Above this Gloo's own work is the limit. Its all-gather, with its copies, reaches that
    // sooner.
    constexpr double kGlooGigabits = 2.5;
    const std::optional<LinkRate> rings =
        measure_link(context.analysis, [](const CollectiveAnalysis& entry) {
          return is_across(entry.placement.crossing) &&
                 entry.collective->wire_op == CollectiveOp::kAllReduce;
        });
    return std::max(gigabits, rings ? rings->typical / kBytesPerGigabit : 0) < kGlooGigabits;
  }
  // On a middling fabric the link is the ceiling only if no overlap could hide it.
  const bool outlasts_compute = link.busy_seconds_per_step > context.analysis.mean[Part::kCompute];
  return gigabits < 100 || (gigabits < 800 && outlasts_compute);
}

/// Where nodes are unknown, only a rate that no path inside a machine has points to a network.
bool is_too_slow_for_one_machine(const RuleContext& context, const LinkRate& link) {
  return link.is_steady && link.best / kBytesPerGigabit < (context.on_gpu() ? 12 : 0.4);
}

/// Collectives get somewhat less than the wire's rate from a sound link.
bool is_at_line_rate(const RuleContext& context, const LinkRate& link) {
  const std::optional<double> nominal = context.job.link_bytes_per_second.value();
  return nominal && link.typical >= 0.7 * *nominal;
}

std::string link_fix(const RuleContext& context, const LinkRate& link) {
  const std::string send_less =
      "send less for each sample: larger micro-batches, accumulation without a sync, 16-bit "
      "gradients, or one node.";
  if (link.is_through_layer)
    return "short of a faster network: larger micro-batches, accumulation inside "
           "shardwise.accumulate(), or --compress int8, which changes numerics.";
  if (is_at_line_rate(context, link)) return "short of a faster network, " + send_less;
  std::string fix;
  const std::optional<Network> network = context.job.network.value();
  if (!context.on_gpu()) {
    fix = "set GLOO_SOCKET_IFNAME to the fastest interface on every node.";
  } else if (network == Network::kSocket) {
    fix =
        "NCCL is on TCP: give the job the RDMA adapters if there are any, else set "
        "NCCL_SOCKET_IFNAME to the fastest interface.";
  } else if (link.typical < 100 * kBytesPerGigabit) {
    fix =
        "run once with NCCL_DEBUG=INFO. 'Using network Socket' on a cluster with InfiniBand, RoCE "
        "or EFA means that NCCL fell back to TCP: repair that first.";
  } else {
    fix =
        "run once with NCCL_DEBUG=INFO, and check that 'NET/' lines list every adapter and that "
        "channels end in GDRDMA.";
  }
  return fix + " If the link is as fast as it gets, " + send_less;
}

std::string summarise_link(const RuleContext& context, const LinkRate& link, bool crosses) {
  const std::string rate = format_link_rate(link.typical);
  if (!crosses) {
    return fmt::format(
        "collectives move {}, the pace of a slow network, though the traces do not show several "
        "nodes",
        rate);
  }
  if (is_at_line_rate(context, link)) {
    return fmt::format(
        "the link between nodes runs near its line rate, and {} is too little for this job", rate);
  }
  return fmt::format("the link between nodes {} {}, too little for this job",
                     link.is_measured ? "delivers" : "seems to deliver about", rate);
}

}  // namespace

std::optional<Finding> check_slow_interconnect(const RuleContext& context) {
  const Analysis& analysis = context.analysis;
  std::optional<LinkRate> link = measure_link_between_nodes(analysis);
  const bool crosses = link.has_value();
  const CollectiveFilter on_link = [&](const CollectiveAnalysis& entry) {
    if (crosses) return is_across(entry.placement.crossing);
    return entry.placement.crossing != Crossing::kInside ||
           analysis.topology.rests_on_one_host_name();
  };
  if (!crosses) link = measure_link(analysis, on_link);
  if (!link || !link->is_telling()) return {};
  if (!(crosses ? is_slow_between_nodes : is_too_slow_for_one_machine)(context, *link)) return {};

  const Traffic traffic =
      sum_traffic(analysis, [&](auto& entry) { return on_link(entry) && entry.fills_the_link; });
  const double lost = link->is_through_layer
                          ? std::min(traffic.exposed_run(), link->busy_seconds_per_step)
                          : traffic.exposed_run();
  if (context.share(lost) < kLeastExposedShare) return {};
  const bool is_placed = crosses && sum_traffic(analysis, [](auto& entry) {
                                      return entry.placement.crossing == Crossing::kAcross;
                                    }).count > 0;

  Finding finding{
      .severity = is_placed && link->is_measured && !link->may_be_latency ? Severity::kCause
                                                                          : Severity::kSuspect,
      .summary = summarise_link(context, *link, crosses),
      .seconds_lost = lost,
      .basis = link->is_measured && !link->is_through_layer ? Basis::kMeasured : Basis::kEstimated,
      .fix = link_fix(context, *link)};
  finding.evidence.push_back(context.computed(
      fmt::format("{} {} {} and take {}", format_bytes(link->bytes_per_step),
                  crosses ? "leave each node" : "pass between neighbouring ranks",
                  context.per_step(), format_seconds(link->busy_seconds_per_step))));
  finding.evidence.push_back(context.computed(
      link->is_through_layer
          ? "the slow-link layer is on: those are its bytes, at the rate that it measured"
      : link->is_measured
          ? fmt::format("timed from the last rank's arrival, so the {} of waiting is not in it",
                        format_seconds(traffic.exposed_wait))
          : fmt::format(
                "even the fastest collectives reach only {}; but not every rank could be compared, "
                "and a slow {} elsewhere, late for each collective, would look the same",
                format_link_rate(link->best), context.on_gpu() ? "GPU" : "rank")));
  if (link->may_be_latency) {
    finding.evidence.push_back(context.computed(
        "the messages are small, so an unusually high latency would look the same"));
  }
  if (const auto* nominal = context.job.link_bytes_per_second.best()) {
    finding.evidence.push_back(
        {nominal->source.path, fmt::format("that is {} of the {} that the link should carry",
                                           format_percent(link->typical / nominal->value),
                                           format_link_rate(nominal->value))});
  }
  if (!link->is_measured) {
    finding.confirm = kProfileEveryRank;
    return finding;
  }
  finding.confirm = kTimeTheLink;
  return finding;
}

}  // namespace shardwise
