#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "job/fact.hpp"

namespace shardwise {

/// Things that an input either shows or does not. What they mean for the job is for rules to say.
enum class Sign : std::uint8_t {
  // NCCL's start-up
  kVerbsLibraryMissing,
  kVerbsDriverMissing,
  kAdapterWithoutDriver,  ///< the same warning, where it names an adapter that the kernel shows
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
  kProbedOverGloo,
};

/// Where each sign was first seen.
class Signs {
 public:
  const std::optional<Source>& operator[](Sign sign) const {
    static const std::optional<Source> unseen;
    const auto found = sources_.find(sign);
    return found != sources_.end() ? found->second : unseen;
  }
  void note(Sign sign, const Source& source) { sources_.try_emplace(sign, source); }
  void add_all(const Signs& other) {
    sources_.insert(other.sources_.begin(), other.sources_.end());
  }

 private:
  std::map<Sign, std::optional<Source>> sources_;  // Sparse, since each logged process has one.
};

}  // namespace shardwise
