#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "job/timeline.hpp"
#include "readers/kineto/member_count.hpp"

namespace shardwise::kineto {

/// What a trace says outside its events. Any key may stand before them or after them.
struct Header {
  std::optional<int> rank;
  std::optional<int> world_size;
  std::string backend;
  std::string nccl_version;
  std::string host;
  Nanos base_time = 0;
  /// Shared by the documents of a file.
  std::shared_ptr<MemberCount> members = std::make_shared<MemberCount>();
  std::vector<GroupPointer> groups;  ///< only those that this rank belongs to

  int visible_gpus = 0;
  std::string gpu_name;
  std::int64_t gpu_memory_bytes = 0;
  int gpu_generation = 0;

  bool damaged = false;  ///< some of it could not be read

  /// Reads the text before the "traceEvents" key.
  void read_start(std::string_view text);
  /// Reads the text after the array of events, and returns what follows the document. Nothing
  /// where the document does not end.
  std::optional<std::string_view> read_end(std::string_view text);
};

}  // namespace shardwise::kineto
