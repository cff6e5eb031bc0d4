// libFuzzer's entry point. FUZZ_TARGET names the target; scripts/fuzz.py sets it.
#include <cstdint>
#include <cstdlib>

#include "fuzz/targets.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  static const char* const name = std::getenv("FUZZ_TARGET");
  static const auto& target = shardwise::fuzz::all_targets().at(name != nullptr ? name : "log");
  target({reinterpret_cast<const char*>(data), size});
  return 0;
}
