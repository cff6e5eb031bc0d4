#include "cli/probe.hpp"

#include <filesystem>
#include <sstream>

#include "readers/own/survey_json.hpp"
#include "support/diagnosis.hpp"
#include "support/verdicts.hpp"

namespace shardwise::testing {
namespace {

/// A sound GPU node with two InfiniBand ports, for a test to break.
class SysfsTree : public ::testing::Test {
 protected:
  SysfsTree() {
    set("proc/sys/kernel/hostname", "gpu-7");
    set("proc/self/limits",
        "Max open files  1024  4096  files\nMax locked memory   unlimited   unlimited   bytes");
    set("proc/self/status", "Name:\tpython\nCpus_allowed_list:\t0-23,48-71");
    set("proc/self/cgroup", "0::/slurm/job_1/step_0");
    set("sys/fs/cgroup/slurm/job_1/step_0/cpu.max", "max 100000");
    set("sys/devices/system/cpu/online", "0-95");
    set("sys/module/nvidia_peermem/version", "550.54");
    set("proc/driver/nvidia/version", "NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.54");
    set("usr/lib64/libibverbs.so.1", "");
    set("usr/lib64/libibverbs/libmlx5-rdmav34.so", "");
    set_all("sys/class/net/eth0/", {{"type", "1"},
                                    {"speed", "25000"},
                                    {"operstate", "up"},
                                    {"mtu", "1500"},
                                    {"device/vendor", "0x8086"}});
    set_all("sys/class/net/docker0/", {{"type", "1"}, {"speed", "-1"}, {"operstate", "up"}});
    set("sys/class/net/lo/type", "772");
    for (const std::string number : {"0", "1"}) {
      set_all("sys/class/infiniband/mlx5_" + number + "/ports/1/",
              {{"state", "4: ACTIVE"},
               {"phys_state", "5: LinkUp"},
               {"rate", "200 Gb/sec (4X HDR)"},
               {"link_layer", "InfiniBand"},
               {"counters/symbol_error", "N/A (no PMA)"},
               {"counters/link_downed", "0"}});
      set("sys/class/infiniband_verbs/uverbs" + number + "/ibdev", "mlx5_" + number);
      set("dev/infiniband/uverbs" + number, "");
    }
    add_pci("0000:17:00.0", "0x10de", "0x030200", "2.5 GT/s PCIe");
    add_pci("0000:18:00.0", "0x15b3", "0x020700", "16.0 GT/s PCIe");
  }

  void set(const std::string& path, const std::string& value) { root_.write(path, value + "\n"); }
  void set_all(const std::string& folder, const NamedFiles& files) {
    for (const auto& [name, value] : files) set(folder + name, value);
  }
  void remove(const std::string& path) {
    ASSERT_GT(std::filesystem::remove_all(root_.path() + "/" + path), 0U);
  }
  void add_pci(const std::string& address, const char* vendor, const char* type,
               const char* speed) {
    set_all("sys/devices/pci/slot/" + address + "/", {{"vendor", vendor},
                                                      {"class", type},
                                                      {"current_link_speed", speed},
                                                      {"max_link_speed", "32 GT/s"},
                                                      {"current_link_width", "16"},
                                                      {"max_link_width", "16"},
                                                      {"../max_link_speed", "16.0 GT/s PCIe"}});
    std::filesystem::create_directories(root_.path() + "/sys/bus/pci/devices");
    std::filesystem::create_directory_symlink("../../../devices/pci/slot/" + address,
                                              root_.path() + "/sys/bus/pci/devices/" + address);
  }

  HostSurvey survey() const { return host::survey({root_.path()}); }
  Report report() const { return diagnose_files({{"probe.json", probe_result_of(survey())}}); }

  Scratch root_;
};

TEST_F(SysfsTree, ASoundNodeIsReadInFullAndHasNoFinding) {
  const HostSurvey host = survey_from_json(survey_to_json(survey()));
  EXPECT_EQ(host.name, "gpu-7");
  ASSERT_EQ(host.ports.size(), 2U);
  EXPECT_EQ(std::tuple(host.ports[1].name(), host.ports[1].gigabits, host.ports[1].lanes,
                       host.ports[1].can_open),
            std::tuple("mlx5_1:1", 200.0, 4, true));
  ASSERT_EQ(host.interfaces.size(), 2U);
  EXPECT_EQ(std::tuple(host.interfaces[0].is_virtual, host.interfaces[0].gigabits),
            std::tuple(true, std::optional<double>()));
  EXPECT_EQ(host.interfaces[1].gigabits, 25);
  EXPECT_EQ(host.pci.at(1).best_speed, 16) << "the slot limits it";
  EXPECT_EQ(std::tuple(host.cpus_allowed, host.cpus_online, host.cpu_quota.has_value()),
            std::tuple(48, 96, false));
  EXPECT_THAT(report().findings, IsEmpty());
}

TEST_F(SysfsTree, DeviceNodesLeftOutsideTheContainer) {
  remove("dev/infiniband");
  EXPECT_EQ(finding_of(report(), "rdma-unusable").severity, Severity::kCause);
}

TEST_F(SysfsTree, PortsWithoutASubnetManager) {
  set("sys/class/infiniband/mlx5_0/ports/1/state", "2: INIT");
  EXPECT_EQ(finding_of(report(), "rdma-unusable").severity, Severity::kNote);
  set("sys/class/infiniband/mlx5_1/ports/1/state", "2: INIT");
  EXPECT_EQ(finding_of(report(), "rdma-unusable").severity, Severity::kSuspect);
  EXPECT_THAT(finding_of(report(), "rdma-unusable").fix, HasSubstr("subnet manager"));
}

TEST_F(SysfsTree, VerbsLibraryOrProviderMissingUnlessTheLoaderKnowsAnother) {
  remove("usr/lib64/libibverbs");
  EXPECT_THAT(finding_of(report(), "rdma-libs-missing").summary, HasSubstr("no driver"));
  remove("usr/lib64/libibverbs.so.1");
  EXPECT_THAT(finding_of(report(), "rdma-libs-missing").summary, HasSubstr("cannot be loaded"));
  set_all("opt/ofed/lib/", {{"libibverbs.so.1", ""}, {"libmlx5-rdmav34.so", ""}});
  set("etc/ld.so.cache", std::string("glibc\0/opt/ofed/lib/libibverbs.so.1\0", 36));
  EXPECT_THAT(serious_rules(report()), IsEmpty());
}

TEST_F(SysfsTree, LinksThatTrainedLow) {
  set("sys/class/infiniband/mlx5_1/ports/1/rate", "50 Gb/sec (1X HDR)");
  EXPECT_THAT(finding_of(report(), "link-degraded").summary, HasSubstr("mlx5_1 on gpu-7"));
  set("sys/class/infiniband/mlx5_1/ports/1/rate", "200 Gb/sec (4X HDR)");
  set("sys/devices/pci/slot/0000:17:00.0/current_link_width", "4");
  EXPECT_THAT(finding_of(report(), "link-degraded").summary, HasSubstr("0000:17:00.0"));
  set("proc/cpuinfo", "flags : fpu hypervisor");
  EXPECT_THAT(serious_rules(report()), IsEmpty());
}

TEST_F(SysfsTree, OldErrorsAreANote) {
  set("sys/class/infiniband/mlx5_0/ports/1/counters/symbol_error", "65535");
  EXPECT_EQ(finding_of(report(), "link-errors").severity, Severity::kNote);
}

TEST_F(SysfsTree, GpuDirectNeedsTheModuleOrTheOpenDriver) {
  remove("sys/module/nvidia_peermem");
  EXPECT_THAT(serious_rules(report()), ElementsAre("gdr-disabled"));
  set("proc/driver/nvidia/version",
      "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  570.86");
  EXPECT_THAT(serious_rules(report()), IsEmpty());
}

TEST_F(SysfsTree, ALimitOnLockedMemoryMattersOnlyWithRdma) {
  set("proc/self/limits", "Max locked memory   8388608   8388608   bytes");
  EXPECT_THAT(serious_rules(report()), ElementsAre("memlock-limit"));
  remove("sys/class/infiniband");
  remove("sys/bus/pci");
  EXPECT_THAT(serious_rules(report()), ElementsAre("slow-interconnect"))
      << "25 Gbit/s is all there is";
}

TEST_F(SysfsTree, AffinityAndTheQuotaOfAnyAncestor) {
  set("sys/fs/cgroup/slurm/cpu.max", "150000 100000");
  EXPECT_THAT(evidence_of(finding_of(report(), "cpu-starved")), HasSubstr("1.5 cores"));
  set("proc/self/cgroup", "4:cpu,cpuacct:/pod\n3:cpuset:/");
  set_all("sys/fs/cgroup/cpu,cpuacct/pod/",
          {{"cpu.cfs_quota_us", "3200000"}, {"cpu.cfs_period_us", "100000"}});
  EXPECT_EQ(survey().cpu_quota, 32);
  EXPECT_THAT(report().findings, IsEmpty());
  set("proc/self/status", "Cpus_allowed_list:\t17");
  EXPECT_THAT(evidence_of(finding_of(report(), "cpu-starved")), HasSubstr("1 of 96 cores"));
}

TEST_F(SysfsTree, AcsIsUnknownWithoutRootAndNotOff) {
  add_pci("0000:16:00.0", "0x1000", "0x060400", "16.0 GT/s PCIe");
  std::string config(4096, '\0');
  config.replace(0x100, 4, std::string("\x01\x00\x01\x20", 4));  // another capability, then 0x200
  config.replace(0x200, 8, std::string("\x0d\x00\x01\x00\x00\x00\x1d\x00", 8));
  root_.write("sys/devices/pci/slot/0000:16:00.0/config", config.substr(0, 64));
  EXPECT_THAT(unchecked_of(report()), HasSubstr("ACS"));
  EXPECT_THAT(report().findings, IsEmpty());
  root_.write("sys/devices/pci/slot/0000:16:00.0/config", config);
  EXPECT_THAT(serious_rules(report()), ElementsAre("acs-enabled"));
}

TEST_F(SysfsTree, SmallSharedMemoryIsANote) {
  HostSurvey host = survey();
  host.shared_memory_bytes = 64 << 20;
  EXPECT_EQ(
      finding_of(diagnose_files({{"p.json", probe_result_of(host)}}), "shm-too-small").severity,
      Severity::kNote);
}

TEST_F(SysfsTree, ASandboxWithoutSysSaysSoAndBlamesNothing) {
  for (const char* folder : {"sys", "proc", "dev"}) remove(folder);
  EXPECT_THAT(report().findings, IsEmpty());
  EXPECT_THAT(unchecked_of(report()), HasSubstr("/sys shows none"));
}

TEST_F(SysfsTree, TheCommandStoresWhatDiagnoseThenReads) {
  remove("dev/infiniband");
  const Scratch out;
  std::ostringstream text;
  EXPECT_EQ(run_probe({root_.path()}, out.path() + "/new", {.fail_on = "cause"}, {text, text}),
            kThresholdMet);
  EXPECT_THAT(text.str(), HasSubstr("2 x InfiniBand ACTIVE 200 Gbit/s (cannot be opened)"));
  EXPECT_THAT(run_shardwise({"diagnose", out.path()}).out, HasSubstr("rdma-unusable"));
  const Outcome refused = run_shardwise({"probe", "--out", out.write("file", "")});
  EXPECT_EQ(refused.status, kWrongCall);
  EXPECT_THAT(refused.err, HasSubstr("could not be written"));
}

}  // namespace
}  // namespace shardwise::testing
