#include <algorithm>

#include "base/text.hpp"
#include "host/survey.hpp"

namespace shardwise::host {
namespace {

constexpr std::string_view kNvidia = "0x10de";
constexpr std::string_view kAmdGpus = "0x1002";
constexpr std::string_view kMellanox = "0x15b3";
constexpr std::string_view kAmazon = "0x1d0f";

std::string_view kind_of(const Path& folder) {
  const std::string vendor = read_value(folder / "vendor");
  const std::string type = read_value(folder / "class");
  if ((type.starts_with("0x03") || type.starts_with("0x12")) && is_any(vendor, {kNvidia, kAmdGpus}))
    return "gpu";
  if (vendor == kAmazon && read_value(folder / "device").starts_with("0xefa")) return "efa";
  if (type.starts_with("0x0207") || !names_in(folder / "infiniband").empty()) return "rdma";
  if (type.starts_with("0x0200") && vendor == kMellanox) return "ethernet";
  // A GPU reaches its adapter through switches of these makers: PLX, Broadcom, Microchip, Mellanox.
  const bool is_switch = is_any(vendor, {"0x10b5", "0x1000", "0x11f8", kMellanox});
  return type.starts_with("0x0604") && is_switch ? "switch" : "";
}

/// Walks the extended capabilities. Only root gets more than the first 64 bytes of `config`.
std::optional<bool> redirects_peer_traffic(const Path& folder) {
  constexpr size_t kFirstCapability = 0x100;
  constexpr size_t kConfigSize = 4096;
  constexpr unsigned kAcs = 0x000D;
  constexpr unsigned kRequestRedirect = 0x4;
  const std::string config = read_bytes(folder / "config", kConfigSize);
  if (config.size() < kConfigSize) return {};
  const auto word = [&](size_t at) {
    return static_cast<unsigned>(static_cast<unsigned char>(config[at])) |
           static_cast<unsigned>(static_cast<unsigned char>(config[at + 1])) << 8;
  };
  size_t at = kFirstCapability;
  for (size_t hops = 0; at >= kFirstCapability && at + 8 <= kConfigSize && hops < kConfigSize / 8;
       ++hops) {
    if (word(at) == kAcs) return (word(at + 6) & kRequestRedirect) != 0;
    at = word(at + 2) >> 4;
  }
  return false;
}

template <typename Value>
std::optional<Value> lower_of(std::optional<Value> own, std::optional<Value> slot) {
  return own && slot ? std::min(own, slot) : own;
}

}  // namespace

void survey_pci(const Path& root, HostSurvey& host) {
  const Path devices = root / "sys/bus/pci/devices";
  for (const std::string& address : names_in(devices)) {
    const Path folder = devices / address;
    SurveyedPciDevice device{.address = address, .kind = std::string(kind_of(folder))};
    if (device.kind == "switch") {
      device.acs_redirect = redirects_peer_traffic(folder);
    } else {
      // The folder is a link into the device tree, where its parent is the port above it.
      const Path slot = folder / "..";
      device.speed = read_positive(folder / "current_link_speed");
      device.lanes = read_count(folder / "current_link_width");
      device.best_speed = lower_of(read_positive(folder / "max_link_speed"),
                                   read_positive(slot / "max_link_speed"));
      device.best_lanes =
          lower_of(read_count(folder / "max_link_width"), read_count(slot / "max_link_width"));
    }
    if (!device.kind.empty()) host.pci.push_back(std::move(device));
  }
}

}  // namespace shardwise::host
