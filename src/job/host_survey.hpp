#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace shardwise {

// What Linux shows of one machine to one process. Member names are stored in probe results and
// recordings, so they are fixed. Empty means unknown.

using ErrorCounters = std::map<std::string, std::int64_t>;

struct SurveyedPort {
  std::string device;
  int port = 1;
  std::string model;
  std::string state;           ///< "ACTIVE", "INIT", "DOWN"
  std::string physical_state;  ///< "LinkUp", "Polling"
  std::string link_layer;      ///< "InfiniBand", "Ethernet"
  std::optional<double> gigabits;
  std::optional<int> lanes;
  std::optional<bool> can_open;  ///< its node in /dev/infiniband
  ErrorCounters errors;          ///< totals that are not zero
  ErrorCounters new_errors;      ///< those that rose while the probe sent traffic

  bool is_active() const { return state == "ACTIVE"; }
  std::string name() const { return device + ":" + std::to_string(port); }
};

struct SurveyedInterface {
  std::string name;
  std::string state;
  std::optional<double> gigabits;
  std::optional<int> mtu;
  bool is_virtual = false;  ///< so its speed is made up
};

struct SurveyedPciDevice {
  std::string address;
  std::string kind;             ///< "gpu", "rdma", "efa", "ethernet" (that can do RoCE) or "switch"
  std::optional<double> speed;  ///< GT/s
  std::optional<double> best_speed;
  std::optional<int> lanes;
  std::optional<int> best_lanes;
  std::optional<bool> acs_redirect;  ///< only root can read it
};

struct HostSurvey {
  static constexpr double kUnlimited = -1;

  std::string name;
  std::vector<SurveyedPort> ports;
  std::vector<SurveyedInterface> interfaces;
  std::vector<SurveyedPciDevice> pci;
  bool shows_devices = false;  ///< false in a sandbox without /sys
  bool has_verbs_library = false;
  bool has_verbs_provider = false;
  bool has_peer_memory_module = false;
  std::optional<bool> has_open_gpu_driver;  ///< which offers GPUDirect through DMA-BUF
  bool is_virtual_machine = false;
  std::optional<double> locked_memory_bytes;
  std::optional<double> shared_memory_bytes;
  std::optional<int> cpus_online;
  std::optional<int> cpus_allowed;
  std::optional<double> cpu_quota;  ///< in cores

  int count_pci(const std::string& kind) const {
    int count = 0;
    for (const SurveyedPciDevice& device : pci) count += device.kind == kind ? 1 : 0;
    return count;
  }
};

}  // namespace shardwise
