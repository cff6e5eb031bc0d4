#pragma once

#include <cstdint>
#include <optional>

#include "base/enum_array.hpp"
#include "job/fact.hpp"

namespace shardwise {

/// Things that an input either shows or does not. What they mean for the job is for rules to say.
enum class Sign : std::uint8_t {
  // NCCL's start-up
  kVerbsLibraryMissing,
  kVerbsDriverMissing,  ///< the kernel shows an adapter that user space has no driver for
  kNoIbDevice,
  kIbOpenFailed,
  kNetPluginMissing,
  kEfaPluginFailed,
  kEfaPluginOnTcp,
  kEfaPluginWorking,
  kLinkThroughHostMemory,  ///< between two GPUs of a node
  kLinkPeerToPeer,
  kLinkThroughNetwork,
  kSpansNodes,  ///< without saying how many
  kPerCallLogging,

  // Failures
  kMemoryRegistrationFailed,
  kEarlierRegistrationFailed,  ///< in a launch before the one that counts
  kSharedMemoryFailed,
  kFabricError,
  kNoAlgorithm,
  kNoInterface,
  kDuplicateGpu,
  kVersionMismatch,

  // Frameworks
  kDistributedDebugDetail,
  kAnomalyDetection,
  kGlooBackend,
  kHostfileMissing,
  kUsesGpus,
  kTrained,  ///< the job got as far as a step

  // Machines
  kEfaHardware,
  kEfaLibraries,  ///< on the library path
  kRdmaHardware,
  kNoRdmaHardware,
  kNvlink,
  kNoNvlink,
  kNicBesideGpu,  ///< on one PCIe switch, where GPUDirect applies
  kNicFarFromGpu,
  kPeerMemoryModule,
  kAcsRedirect,
  kVirtualMachine,
  kGpuThrottled,
  kCount
};

/// Where each sign was first seen.
class Signs {
 public:
  const std::optional<Source>& operator[](Sign sign) const { return sources_[sign]; }

  void note(Sign sign, const Source& source) {
    if (!sources_[sign]) sources_[sign] = source;
  }
  void add_all(const Signs& other) {
    for (const Sign sign : all_of_enum<Sign>()) {
      if (other[sign]) note(sign, *other[sign]);
    }
  }

 private:
  EnumArray<Sign, std::optional<Source>> sources_;
};

}  // namespace shardwise
