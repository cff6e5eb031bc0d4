#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "predict/outcome.hpp"

namespace shardwise::predict {

/// GPUs that sustain a like share of their peak rate.
enum class GpuFamily : std::uint8_t { kAmpere, kHopper, kPowerCapped };

struct Gpu {
  std::string_view name;
  double flops_16_bit = 0;
  double flops_32_bit = 0;
  bool has_bf16 = true;
  double memory_bytes = 0;
  double memory_bytes_per_second = 0;
  double link_bytes_per_second = 0;  ///< to the node's other GPUs, one way; zero for PCIe only
  double pcie_bytes_per_second = 0;
  double usual_node_bytes_per_second = 0;  ///< between nodes, in the usual cluster of this GPU
  GpuFamily family = GpuFamily::kAmpere;
  bool is_measured = false;       ///< the constants were fitted to runs on it
  bool is_variant_guess = false;  ///< it was found by a name such as "a100"
};

const std::vector<Gpu>& known_gpus();

/// Takes our names and the driver's. A name is matched whole, so H20 is never H200.
Outcome<Gpu> find_gpu(std::string_view name);

}  // namespace shardwise::predict
