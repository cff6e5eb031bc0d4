#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "job/fact.hpp"
#include "job/timeline.hpp"
#include "job/vocabulary.hpp"

namespace shardwise {

enum class InputStatus : std::uint8_t { kRead, kPartial, kSkipped };

/// What became of one file, or of one member of an archive.
struct Input {
  std::string path;
  std::string kind = "unknown";
  InputStatus status = InputStatus::kSkipped;
  std::string note;
  /// It merely lay in a folder or archive and is of no kind that we read: not worth a warning.
  bool bystander = false;
  std::int64_t records = 0;
  std::int64_t repaired_records = 0;
  std::int64_t skipped_records = 0;
};

/// Everything known about one run. Readers and flags state facts here, and judge nothing.
struct Job {
  std::vector<Input> inputs;

  Fact<int> nodes;
  Fact<int> gpus_per_node;
  Fact<int> world_size;
  Fact<int> tensor_parallel;
  Fact<Strategy> strategy;
  Fact<Network> network;
  Fact<double> link_bytes_per_second;  ///< a node's nominal total, one way
  Fact<std::string> nccl_version;

  Fact<std::string> gpu_name;
  Fact<std::int64_t> gpu_memory_bytes;
  Fact<int> gpu_generation;  ///< the major compute capability
  Fact<int> visible_gpus;    ///< to one process, which only hints at GPUs per node

  /// One for each process, in order of rank.
  std::vector<Timeline> timelines;
  /// What the inputs leave in doubt, for the report to pass on.
  std::vector<std::string> warnings;
};

}  // namespace shardwise
