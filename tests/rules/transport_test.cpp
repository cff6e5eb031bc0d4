#include "support/diagnosis.hpp"
#include "support/job_texts.hpp"
#include "support/verdicts.hpp"

namespace shardwise::testing {
namespace {

using File = NamedFiles::value_type;

File job_script(std::string_view body, int nodes = 2) {
  return {"job.sh", slurm_script(body, nodes)};
}
File job_log(const std::vector<std::string>& messages, int nodes = 2) {
  return {"job.log", nccl_log(messages, nodes)};
}
File host_listing(std::string text) { return {"host.txt", std::move(text)}; }

TEST(SocketFallback, NeedsSeveralNodes) {
  const char* const rule = "socket-fallback";
  EXPECT_EQ(verdict_of(rule, {job_log(on_sockets())}), "cause");
  EXPECT_EQ(verdict_of(rule, {job_log(on_sockets()), host_listing("No IB devices found\n")}),
            "note");
  EXPECT_EQ(verdict_of(rule, {job_log(on_sockets(), 1)}), "quiet");
}

TEST(HealthyFabric, RoutineMessagesRaiseNothing) {
  const Report report =
      diagnose_files({job_log(on_infiniband({"Bootstrap : Using eth0:10.0.0.4<0>",
                                             "NET/Plugin: Could not find: libnccl-net.so",
                                             "NCCL_IB_DISABLE set by environment to 0."})),
                      job_script("export NCCL_SOCKET_IFNAME=eth0 NCCL_DEBUG=INFO NCCL_IB_HCA=mlx5"),
                      host_listing(ibstatus({400, 400, 0}) + ethtool("eth0", 1000))});
  EXPECT_THAT(report.findings, IsEmpty());
}

TEST(IbDisabled, IsProvenByTheLogOrByAListing) {
  const char* const rule = "ib-disabled";
  const File script = job_script("export NCCL_IB_DISABLE=1");
  EXPECT_EQ(verdict_of(rule, {script}), "suspect");
  EXPECT_EQ(verdict_of(rule, {script, host_listing(ibstatus({400}))}), "cause");
  EXPECT_EQ(verdict_of(rule, {job_log(on_sockets({"NCCL_IB_DISABLE set by environment to 1."}))}),
            "cause");
  EXPECT_EQ(verdict_of(rule, {job_script("export NCCL_NET=Socket")}), "suspect");
  EXPECT_THAT(finding_of(diagnose_files({script}), rule).fix, HasSubstr("line 5 of job.sh"));
}

TEST(IbDisabled, StaysQuietWhereItHasNoEffect) {
  const char* const rule = "ib-disabled";
  const File script = job_script("export NCCL_IB_DISABLE=1");
  EXPECT_EQ(verdict_of(rule, {job_script("export NCCL_IB_DISABLE=0")}), "quiet");
  EXPECT_EQ(verdict_of(rule, {job_script("export NCCL_IB_DISABLE=1", 1)}), "quiet");
  EXPECT_EQ(verdict_of(rule, {script, job_log(on_infiniband())}), "quiet");
  EXPECT_EQ(verdict_of(rule, {script, host_listing("provider: efa\n")}), "quiet");
  EXPECT_EQ(verdict_of(rule, {script, host_listing("No IB devices found\n")}), "note");
}

TEST(RdmaLibsMissing, ComesBeforeItsSymptoms) {
  const std::vector<std::string> messages = on_sockets({"Failed to open libibverbs.so[.1]"});
  const File run{"run.sh",
                 slurm_script("", 2,
                              "--model_name_or_path Qwen/Qwen2.5-32B --fsdp 'full_shard auto_wrap' "
                              "--bf16 --per_device_train_batch_size 1 --seq_len 4096")};
  const Report report =
      diagnose_files({run,
                      {"job.log", nccl_log(messages) + trainer_bar(200)},
                      host_listing("GPU 0: NVIDIA H200 (UUID: x)\n" + ibstatus({400}))});
  EXPECT_THAT(serious_rules(report),
              ElementsAre("rdma-libs-missing", "socket-fallback", "slow-interconnect"));
  EXPECT_EQ(report.findings[0].severity, Severity::kCause);
  EXPECT_NEAR(report.findings[0].seconds_lost.value_or(0), 197, 3);
  EXPECT_EQ(verdict_of("rdma-libs-missing", {job_log(messages)}), "suspect");
  EXPECT_EQ(verdict_of("rdma-libs-missing", {job_log(messages, 1)}), "quiet");
}

TEST(EfaPluginMissing, NeedsEfa) {
  const char* const rule = "efa-plugin-missing";
  const File log = job_log(on_sockets({"WARN NET/OFI aws-ofi-nccl initialization failed"}));
  const File efa =
      host_listing("10:1b.0 Ethernet controller: Amazon.com, Inc. Elastic Fabric Adapter (EFA)\n");
  EXPECT_EQ(verdict_of(rule, {log, efa}), "cause");
  EXPECT_EQ(verdict_of(rule, {log, job_script("export FI_PROVIDER=efa")}), "suspect");
  EXPECT_EQ(verdict_of(rule, {log}), "quiet");
  EXPECT_EQ(
      verdict_of(rule,
                 {job_log({"NET/OFI Selected provider is efa", "Using network Libfabric"}), efa}),
      "quiet");
}

TEST(EfaSettingsWithoutEfa, NeedsOtherAdapters) {
  const File script = job_script("export FI_PROVIDER=efa");
  EXPECT_EQ(verdict_of("efa-settings-without-efa", {script, host_listing(ibstatus({400}))}),
            "note");
  EXPECT_EQ(verdict_of("efa-settings-without-efa", {script}), "quiet");
}

TEST(HcaFilterMismatch, MatchesNamesAsNcclDoes) {
  const std::pair<std::string, const char*> filters[] = {
      {"ibp", "cause"},
      {"=mlx5", "cause"},
      {"mlx5_0", "cause"},
      {"^mlx5", "cause"},
      {"mlx5", "quiet"},
      {"^mlx5_4", "quiet"},
      {"=mlx5_0:1,mlx5_1:1,mlx5_2:1,mlx5_3:1", "quiet"}};
  for (const auto& [filter, verdict] : filters) {
    EXPECT_EQ(verdict_of("hca-filter-mismatch", {job_script("export NCCL_IB_HCA=" + filter),
                                                 host_listing(ibstatus({400, 400, 400, 400, 25}))}),
              verdict)
        << filter;
  }
}

TEST(WrongInterface, NeedsAFasterOne) {
  const char* const rule = "wrong-interface";
  const File interfaces = host_listing(ethtool("eno1", 1000) + ethtool("ens5", 100'000));
  EXPECT_THAT(finding_of(diagnose_files({job_log(on_sockets({}, "eno1")), interfaces}), rule).fix,
              HasSubstr("NCCL_SOCKET_IFNAME=ens5"));
  EXPECT_EQ(verdict_of(rule, {job_log(on_sockets({}, "docker0"))}), "suspect");
  EXPECT_EQ(verdict_of(rule, {job_log(on_sockets({}, "ens5")), interfaces}), "quiet");
  EXPECT_EQ(verdict_of(rule, {job_log(on_sockets({}, "lo"), 1)}), "quiet");
}

TEST(GdrDisabled, IsJudgedHostByHostAndByTheTopology) {
  const char* const rule = "gdr-disabled";
  const File without = job_log(on_infiniband({}, false));
  EXPECT_EQ(verdict_of(rule, {without}), "suspect");
  EXPECT_EQ(verdict_of(rule, {without, host_listing(topology("NV12", "PXB"))}), "cause");
  EXPECT_EQ(verdict_of(rule, {without, host_listing(topology("NV12", "SYS"))}), "note");
  EXPECT_EQ(verdict_of(rule, {job_log(on_infiniband({}, false), 1)}), "quiet");
  const Report mixed = diagnose_files(
      {{"log", nccl_lines(0, on_infiniband()) + nccl_lines(1, on_infiniband({}, false))}});
  EXPECT_THAT(finding_of(mixed, rule).summary, HasSubstr("off on gpu1,"));
}

TEST(MemlockLimit, NeedsAFiniteLimit) {
  const File failure =
      job_log({"WARN Call to ibv_reg_mr failed with error Cannot allocate memory"});
  const File unlimited = host_listing("max locked memory (kbytes, -l) unlimited\n");
  EXPECT_EQ(verdict_of("memlock-limit", {failure, host_listing("$ ulimit -l\n64\n")}), "cause");
  EXPECT_EQ(verdict_of("memlock-limit", {failure}), "suspect");
  EXPECT_THAT(serious_rules(diagnose_files({failure, unlimited})), ElementsAre("nccl-failure"));
}

TEST(NcclFailure, OnlyTheLastLaunchCounts) {
  const std::string failed = nccl_log({"WARN Duplicate GPU detected : rank 0 and rank 1"});
  EXPECT_EQ(verdict_of("nccl-failure", {{"log", failed}}), "cause");
  EXPECT_EQ(verdict_of("nccl-failure",
                       {{"log", failed + replaced(nccl_log(on_infiniband()), ":10", ":20")}}),
            "quiet");
}

TEST(ForcedNcclAlgo, LeavesRoomForUsualSettings) {
  const char* const rule = "forced-nccl-algo";
  EXPECT_EQ(verdict_of(rule, {job_log(on_infiniband({"NCCL_ALGO set by environment to Tree"}))}),
            "cause");
  EXPECT_EQ(verdict_of(rule, {job_log(on_infiniband({"NCCL_ALGO set by environment to RING"}))}),
            "suspect");
  EXPECT_EQ(verdict_of(rule, {job_script("export NCCL_PROTO=LL")}), "suspect");
  EXPECT_EQ(verdict_of(rule, {job_script("export NCCL_MAX_NCHANNELS=2")}), "suspect");
  EXPECT_EQ(verdict_of(rule, {job_script("export NCCL_PROTO=simple NCCL_ALGO=Ring,Tree")}),
            "quiet");
}

TEST(P2pDisabled, MattersWithNvlink) {
  const char* const rule = "p2p-disabled";
  const File script = job_script("export NCCL_P2P_DISABLE=1", 1);
  EXPECT_EQ(verdict_of(rule, {script, host_listing(topology("NV12", "PXB"))}), "cause");
  EXPECT_EQ(verdict_of(rule, {script}), "suspect");
  EXPECT_EQ(verdict_of(rule, {script, host_listing("GPU 0: NVIDIA GeForce RTX 4090 (UUID: x)\n")}),
            "note");
  EXPECT_EQ(verdict_of(rule, {job_script("export NCCL_P2P_LEVEL=NVL")}), "quiet");
}

TEST(ShmDisabled, IsHarmlessBesidePeerAccess) {
  const std::string variable = "NCCL_SHM_DISABLE set by environment to 1.";
  EXPECT_EQ(verdict_of(
                "shm-disabled",
                {job_log({variable, "Channel 00/0 : 1[1] -> 0[0] [receive] via NET/Socket/0"}, 1)}),
            "cause");
  EXPECT_EQ(verdict_of("shm-disabled",
                       {job_log({variable, "Channel 00/0 : 0[0] -> 1[1] via P2P/CUMEM"}, 1)}),
            "note");
}

TEST(HostsDisagree, NamesBoth) {
  const Report report =
      diagnose_files({{"log", nccl_lines(0, on_infiniband()) + nccl_lines(1, on_sockets())}});
  EXPECT_THAT(finding_of(report, "hosts-disagree").summary, HasSubstr("gpu0 and gpu1"));
  EXPECT_EQ(verdict_of("hosts-disagree", {{"log", nccl_lines(0, on_sockets()) +
                                                      nccl_lines(1, on_sockets({}, "ens5"))}}),
            "quiet");
}

TEST(MisspeltVariable, NamesWhatWasMeant) {
  for (const std::string typo :
       {"NCCL_SOCKET_IFNAMES", "NCCL_IFNAME_SOCKET", "NCL_SOCKET_IFNAME"}) {
    const Report report = diagnose_files({job_script("export " + typo + "=eth0")});
    EXPECT_THAT(finding_of(report, "misspelt-variable").fix,
                HasSubstr("write NCCL_SOCKET_IFNAME at line 5"));
  }
  EXPECT_EQ(
      verdict_of("misspelt-variable",
                 {job_script("export NCCL_IB_TIMEOUT=22 NCCL_FASTRAK_IFNAME=eth1 NCCL_HOME=/opt")}),
      "quiet");
}

TEST(EfaPluginMissing, AnInstanceTypeCountsUnlessItIsOfAnotherCluster) {
  const File log = job_log(on_sockets());
  EXPECT_EQ(finding_of(diagnose_files({log, host_listing("We run on p5.48xlarge, as hunter2\n")}),
                       "efa-plugin-missing")
                .evidence.back()
                .text,
            "p5.48xlarge");
  EXPECT_EQ(verdict_of("efa-plugin-missing", {log, host_listing("It was fine on p5.48xlarge.\n")}),
            "quiet");
}

TEST(SocketFallback, AFlagThatHidesItIsContradicted) {
  Job job;
  job.network.state(Network::kInfiniBand, {"--network", Strength::kFlag});
  EXPECT_THAT(diagnose_files({job_log(on_sockets())}, std::move(job)).warnings,
              Contains(HasSubstr("shows socket")));
}

}  // namespace
}  // namespace shardwise::testing
