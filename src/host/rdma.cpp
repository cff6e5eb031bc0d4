#include <algorithm>

#include <unistd.h>

#include "base/text.hpp"
#include "host/survey.hpp"

namespace shardwise::host {
namespace {

/// "ACTIVE" from "4: ACTIVE".
std::string state_name(const Path& path) {
  const std::string text = read_value(path);
  return std::string(trim(std::string_view(text).substr(text.find(':') + 1)));
}

ErrorCounters read_errors(const Path& port) {
  ErrorCounters errors;
  for (const char* counter :
       {"counters/symbol_error", "counters/link_error_recovery", "counters/link_downed",
        "counters/port_rcv_errors", "counters/port_rcv_remote_physical_errors",
        "counters/port_xmit_discards", "counters/local_link_integrity_errors",
        "counters/excessive_buffer_overrun_errors", "hw_counters/rnr_nak_retry_err",
        "hw_counters/packet_seq_err", "hw_counters/implied_nak_seq_err",
        "hw_counters/local_ack_timeout_err"}) {
    if (const auto count = leading_integer(read_value(port / counter)); count > 0)
      errors[Path(counter).filename()] = *count;
  }
  return errors;
}

std::optional<bool> can_open(const Path& root, const std::string& device) {
  const Path verbs = root / "sys/class/infiniband_verbs";
  for (const std::string& node : names_in(verbs)) {
    if (read_value(verbs / node / "ibdev") == device)
      return access((root / "dev/infiniband" / node).c_str(), R_OK | W_OK) == 0;
  }
  return false;  // Without ib_uverbs no program reaches it.
}

SurveyedPort read_port(const Path& device, const std::string& number) {
  const Path folder = device / "ports" / number;
  SurveyedPort port{.device = device.filename(),
                    .port = static_cast<int>(leading_integer(number).value_or(1)),
                    .model = read_value(device / "hca_type"),
                    .state = state_name(folder / "state"),
                    .physical_state = state_name(folder / "phys_state"),
                    .link_layer = read_value(folder / "link_layer"),
                    .gigabits = read_positive(folder / "rate"),
                    .errors = read_errors(folder)};
  const std::string rate = read_value(folder / "rate");  // "100 Gb/sec (4X EDR)"
  if (const size_t open = rate.find('('); open != std::string::npos) {
    if (const auto lanes = leading_integer(std::string_view(rate).substr(open + 1)))
      port.lanes = static_cast<int>(*lanes);
  }
  return port;
}

std::vector<Path> folders_with_libraries(const Machine& machine) {
  std::vector<Path> folders(machine.library_folders.begin(), machine.library_folders.end());
  folders.insert(folders.end(),
                 {"/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib64",
                  "/usr/lib", "/lib64", "/usr/local/lib", "/.singularity.d/libs"});
  // The loader's cache holds whole paths, each ended by a zero.
  constexpr size_t kLargestCache = size_t{16} << 20;
  const std::string cache = read_bytes(machine.root / "etc/ld.so.cache", kLargestCache);
  for (const std::string_view entry : split(cache, '\0')) {
    if (entry.ends_with("/libibverbs.so.1")) folders.push_back(Path(entry).parent_path());
  }
  for (Path& folder : folders) folder = machine.root / folder.relative_path();
  return folders;
}

/// rdma-core names a provider libmlx5-rdmav34.so, and keeps it beside the library or below it.
bool holds_provider(const Path& folder) {
  return std::ranges::any_of(names_in(folder),
                             [](const std::string& name) { return contains(name, "-rdmav"); });
}

}  // namespace

void survey_rdma(const Machine& machine, HostSurvey& host) {
  const Path devices = machine.root / "sys/class/infiniband";
  for (const std::string& device : names_in(devices)) {
    for (const std::string& number : names_in(devices / device / "ports")) {
      host.ports.push_back(read_port(devices / device, number));
      host.ports.back().can_open = can_open(machine.root, device);
    }
  }
  for (const Path& folder : folders_with_libraries(machine)) {
    host.has_verbs_library |= is_present(folder / "libibverbs.so.1");
    host.has_verbs_provider = host.has_verbs_provider || holds_provider(folder / "libibverbs") ||
                              (host.has_verbs_library && holds_provider(folder));
  }
}

}  // namespace shardwise::host
