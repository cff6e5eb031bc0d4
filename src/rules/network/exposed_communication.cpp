#include <fmt/format.h>

#include "analysis/traffic.hpp"
#include "base/units.hpp"
#include "rules/catalogue.hpp"

namespace shardwise {
namespace {

/// The time in collectives that earlier findings already account for.
double explained_seconds(const RuleContext& context) {
  double total = 0;
  for (const std::string_view rule :
       {"launch-blocking", "straggler", "slow-interconnect", "full-shard-across-nodes",
        "sync-every-microbatch", "fp32-gather", "no-auto-wrap", "small-collectives",
        "missing-overlap"}) {
    if (const Finding* finding = context.serious(rule)) total += finding->seconds_lost.value_or(0);
  }
  return total;
}

std::string describe_heaviest(const RuleContext& context, const CollectiveRow& row) {
  std::string text = fmt::format("the costliest is {}, {} of them {}", name_of(row.op),
                                 format_number(row.traffic.count), context.per_step());
  if (row.has_all_sizes) text += fmt::format(", {} in all", format_bytes(row.traffic.bytes));
  if (row.bus_bandwidth) {
    text += fmt::format(", at a bus bandwidth of {}{}/s", row.is_fully_matched ? "" : "at least ",
                        format_bytes(*row.bus_bandwidth));
  }
  return text;
}

}  // namespace

// Whatever communication costs that no other rule can name, so that it is not called healthy.
std::optional<Finding> check_exposed_communication(const RuleContext& context) {
  constexpr double kLeastShare = 0.2;
  const PartSeconds& mean = context.analysis.mean;
  const double transfer = mean[Part::kTransfer];
  const double unsplit = mean[Part::kUnsplit];
  const double waiting = mean[Part::kPeerWait];
  const double exposed = transfer + unsplit + waiting;
  const double unexplained = exposed - explained_seconds(context);
  if (context.share(unexplained) < kLeastShare || unexplained < exposed / 2) return {};

  const CollectiveRow heaviest = tabulate_collectives(context.analysis).front();
  Finding finding{.severity = Severity::kSuspect, .seconds_lost = unexplained};
  finding.evidence = {
      context.computed(
          fmt::format("collectives run with no compute beside them for {}", context.cost(exposed))),
      context.computed(describe_heaviest(context, heaviest))};
  if (unsplit >= std::max(transfer, waiting)) {
    finding.summary =
        "collectives hold the step up, and these traces cannot tell a slow link from "
        "a late rank";
    finding.fix =
        "change nothing yet: a collective's duration is often mostly waiting for another "
        "rank, and the two have different cures.";
  } else if (waiting > transfer) {
    finding.summary = "ranks keep waiting for one another, and no one rank is the late one";
    finding.fix =
        "look for jitter that all ranks share: too few CPU cores for the ranks and their "
        "loader workers, or uneven sequence lengths.";
    finding.confirm = "count the cores that a rank really has, inside the job: nproc";
  } else {
    // Tensor parallelism over a GPU fabric is exposed by design.
    constexpr double kFabricBytesPerSecond = 100e9;
    const Traffic activations = sum_traffic(
        context.analysis, [](auto& entry) { return entry.purpose == Purpose::kActivations; });
    if (activations.exposed_transfer > transfer / 2 &&
        heaviest.bus_bandwidth >= kFabricBytesPerSecond) {
      finding.severity = Severity::kNote;
    }
    finding.confirm = context.on_gpu()
                          ? "see what the hardware gives, with nccl-tests on the same GPUs: "
                            "all_reduce_perf -b 1M -e 1G -f 4 -g GPUS"
                          : "see whether the ranks have cores to spare for Gloo: nproc";
    finding.basis = Basis::kMeasured;
    finding.summary =
        "moving data between ranks takes a large share of the step, and compute does "
        "not hide it";
    finding.fix =
        "do more work for each byte: larger micro-batches, accumulation without a sync, "
        "16-bit gradients, or less tensor parallelism. Compare the bus bandwidth with "
        "what the hardware should give.";
  }
  return finding;
}

}  // namespace shardwise
