#include "host/survey.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/text.hpp"

namespace shardwise::host {
namespace {

void survey_interfaces(const Path& root, HostSurvey& host) {
  constexpr int kLoopback = 772;
  constexpr size_t kMostVirtual = 16;  // A Kubernetes node has one for each pod.
  size_t virtual_count = 0;
  for (const std::string& name : names_in(root / "sys/class/net")) {
    const Path folder = root / "sys/class/net" / name;
    const std::optional<int> type = read_count(folder / "type");
    const bool is_virtual = !is_present(folder / "device") && !is_present(folder / "bonding");
    if (!type || type == kLoopback || (is_virtual && ++virtual_count > kMostVirtual)) continue;
    const std::optional<double> megabits = read_positive(folder / "speed");
    host.interfaces.push_back({name, read_value(folder / "operstate"),
                               megabits ? std::optional(*megabits / 1e3) : std::nullopt,
                               read_count(folder / "mtu"), is_virtual});
  }
}

void survey_gpudirect(const Path& root, HostSurvey& host) {
  for (const char* marker :
       {"sys/module/nvidia_peermem/version", "sys/kernel/mm/memory_peers/nv_mem/version",
        "sys/kernel/mm/memory_peers/nv_mem_nc/version",
        "sys/kernel/mm/memory_peers/nvidia-peermem/version"}) {
    host.has_peer_memory_module |= is_present(root / marker);
  }
  if (const std::string driver = read_value(root / "proc/driver/nvidia/version"); !driver.empty())
    host.has_open_gpu_driver = contains(driver, "Open Kernel Module");
}

}  // namespace

Machine Machine::current() {
  Machine machine;
  if (const char* folders = std::getenv("LD_LIBRARY_PATH")) {
    for (const std::string_view folder : split(folders, ':'))
      if (folder.starts_with('/')) machine.library_folders.emplace_back(folder);
  }
  if (const char* prefix = std::getenv("CONDA_PREFIX"))
    machine.library_folders.push_back(std::string(prefix) + "/lib");
  return machine;
}

HostSurvey survey(const Machine& machine) {
  const Path& root = machine.root;
  HostSurvey host{.name = read_value(root / "proc/sys/kernel/hostname"),
                  .shows_devices = !names_in(root / "sys/class/net").empty()};
  host.is_virtual_machine = contains(read_value(root / "proc/cpuinfo"), " hypervisor");
  survey_rdma(machine, host);
  survey_interfaces(root, host);
  survey_pci(root, host);
  survey_gpudirect(root, host);
  survey_limits(root, host);
  return host;
}

}  // namespace shardwise::host
