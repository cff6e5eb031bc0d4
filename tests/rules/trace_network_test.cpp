#include "support/diagnosis.hpp"
#include "support/simulated_job.hpp"

namespace shardwise::testing {
namespace {

SimulatedJob fsdp_job(const Cluster& cluster, const FsdpStep& step, int micro_batches = 1) {
  SimulatedJob job(cluster);
  job.steps(3, [&](int) {
    for (int i = 0; i < micro_batches; ++i) step.micro_batch(job, cluster.ranks);
    job.optimizer();
  });
  return job;
}

constexpr Cluster kTwoNodes{.ranks = 4, .ranks_per_node = 2};
/// 37.5 MB over each link of the ring in 30 ms is 10 Gbit/s.
const FsdpStep kOverTenGigabit{.transfer_us = 30'000};

TEST(Healthy, IsToldSo) {
  EXPECT_EQ(diagnose_recording("healthy").verdict, Verdict::kHealthy);
  const Report report = diagnose_files(fsdp_job(kTwoNodes, {}).files());
  EXPECT_EQ(report.verdict, Verdict::kHealthy);
  EXPECT_THAT(report.findings, IsEmpty());
  EXPECT_THAT(report.unchecked, Not(IsEmpty()));
}

TEST(SlowInterconnect, MeasuresTheShapedLinkOfRealRecordings) {
  const Report report = diagnose(read_paths({in_repository("examples/slow-link")}));
  EXPECT_THAT(serious_rules(report), ElementsAre("slow-interconnect", "full-shard-across-nodes"));
  EXPECT_EQ(report.findings[0].severity, Severity::kCause);
  EXPECT_NEAR(*report.link_bytes_per_second, 25e6, 2.5e6);
  EXPECT_NEAR(*diagnose_recording("hybrid-slow-link").link_bytes_per_second, 25e6, 2.5e6);
}

TEST(SlowInterconnect, IsOnlySuspectedFromOneRank) {
  const SimulatedJob job = fsdp_job(kTwoNodes, kOverTenGigabit);
  const Report all = diagnose_files(job.files());
  EXPECT_THAT(finding_of(all, "slow-interconnect").summary, HasSubstr("10 Gbit/s"));
  EXPECT_NEAR(*finding_of(all, "slow-interconnect").seconds_lost,
              all.analysis.mean[Part::kTransfer], 1e-6);
  const Finding alone = finding_of(diagnose_files(job.files({0})), "slow-interconnect");
  EXPECT_EQ(alone.severity, Severity::kSuspect);
  EXPECT_THAT(alone.confirm, HasSubstr("all_gather_perf"));
}

TEST(SlowInterconnect, StaysQuietWhenTheTimeIsWaiting) {
  SimulatedJob job(kTwoNodes);
  job.steps(3, [&](int) {
    job.synchronise();
    job.pause("checkpoint", {0, {3}, 900'000});
    FsdpStep{}.micro_batch(job);
    job.optimizer();
  });
  EXPECT_THAT(serious_rules(diagnose_files(job.files())), ElementsAre("straggler"));
  EXPECT_THAT(serious_rules(diagnose_files(job.files({0}))), ElementsAre("exposed-communication"));
  EXPECT_FALSE(mentions(diagnose_recording("slow-rank"), "slow-interconnect"));
}

TEST(SlowInterconnect, StaysQuietInsideANode) {
  EXPECT_FALSE(
      mentions(diagnose_files(fsdp_job({}, {.transfer_us = 9000, .overlaps = false}).files()),
               "slow-interconnect"));
}

TEST(FullShardAcrossNodes, AdvisesHybridOnlyWhereItFits) {
  const Finding fits = finding_of(diagnose_files(fsdp_job(kTwoNodes, kOverTenGigabit).files()),
                                  "full-shard-across-nodes");
  EXPECT_EQ(fits.severity, Severity::kCause);
  EXPECT_THAT(fits.fix, HasSubstr("(2, 2)"));
  Cluster small = kTwoNodes;
  small.gpu_memory_bytes = 1e9;
  const Finding too_large = finding_of(diagnose_files(fsdp_job(small, kOverTenGigabit).files()),
                                       "full-shard-across-nodes");
  EXPECT_EQ(too_large.severity, Severity::kNote);
  EXPECT_THAT(too_large.fix, HasSubstr("keep it"));
}

TEST(FullShardAcrossNodes, StaysQuietWhenHybridOrWithOneRankToANode) {
  EXPECT_FALSE(mentions(diagnose_recording("hybrid-slow-link"), "full-shard-across-nodes"));
  EXPECT_FALSE(mentions(diagnose_recording("fp32-gather"), "full-shard-across-nodes"));
}

TEST(MissingOverlap, FiresOnlyWhereNothingOverlaps) {
  const Report serial =
      diagnose_files(fsdp_job({}, {.transfer_us = 3000, .overlaps = false}).files());
  EXPECT_THAT(serious_rules(serial), ElementsAre("missing-overlap"));
  EXPECT_NEAR(*serial.findings[0].seconds_lost, 12 * 0.003, 1e-3);
  EXPECT_FALSE(
      mentions(diagnose_files(fsdp_job({}, {.transfer_us = 3000}).files()), "missing-overlap"));
}

SimulatedJob chatty_job(int collectives, double elements, double transfer_us) {
  SimulatedJob job;
  job.steps(2, [&](int) {
    for (int i = 0; i < collectives; ++i) {
      job.kernel(500);
      job.collective({.elements = elements, .transfer_us = transfer_us});
    }
  });
  return job;
}

TEST(SmallCollectives, FiresOnManyAndNotOnFew) {
  const Report many = diagnose_files(chatty_job(80, 64, 300).files());
  EXPECT_THAT(serious_rules(many), ElementsAre("small-collectives"));
  EXPECT_NEAR(*many.findings[0].seconds_lost, 80 * 300e-6, 1e-5);
  EXPECT_FALSE(mentions(diagnose_files(chatty_job(5, 64, 300).files()), "small-collectives"));
}

TEST(ExposedCommunication, IsANoteForTensorParallelismOnAFastFabric) {
  const Report fast = diagnose_files(chatty_job(20, 25e6, 250).files());
  EXPECT_EQ(finding_of(fast, "exposed-communication").severity, Severity::kNote);
  EXPECT_FALSE(mentions(fast, "missing-overlap"));
  EXPECT_THAT(serious_rules(diagnose_files(chatty_job(20, 25e6, 4000).files())),
              ElementsAre("exposed-communication"));
}

TEST(Fp32Gather, FiresOnlyBeside16BitCompute) {
  EXPECT_EQ(finding_of(diagnose_recording("fp32-gather"), "fp32-gather").severity,
            Severity::kCause);
  EXPECT_FALSE(mentions(diagnose_recording("fsdp1-slow-link"), "fp32-gather"));
  const FsdpStep wide{.transfer_us = 8000, .gather_dtype = "Float", .overlaps = false};
  EXPECT_NEAR(*finding_of(diagnose_files(fsdp_job({}, wide).files()), "fp32-gather").seconds_lost,
              8 * 0.004, 1e-4);
}

TEST(NoAutoWrap, FiresOnlyOnOneUnit) {
  EXPECT_THAT(serious_rules(diagnose_recording("one-unit")), Contains("no-auto-wrap"));
  EXPECT_FALSE(mentions(diagnose_recording("fsdp1-slow-link"), "no-auto-wrap"));
}

TEST(SyncEveryMicrobatch, PredictsWhatNoSyncReallySaves) {
  const Report always = diagnose_recording("sync-every-microbatch");
  const Report last_only = diagnose_recording("no-sync");
  const double saved = always.analysis.step_seconds() - last_only.analysis.step_seconds();
  EXPECT_NEAR(*finding_of(always, "sync-every-microbatch").seconds_lost, saved, 0.2 * saved);
  EXPECT_FALSE(mentions(last_only, "sync-every-microbatch"));
}

TEST(SyncEveryMicrobatch, IsKeptWhereWholeGradientsWouldNotFit) {
  Cluster small = kTwoNodes;
  small.gpu_memory_bytes = 0.5e9;
  EXPECT_EQ(finding_of(diagnose_files(fsdp_job(small, kOverTenGigabit, 3).files()),
                       "sync-every-microbatch")
                .severity,
            Severity::kNote);
}

}  // namespace
}  // namespace shardwise::testing
