#pragma once

#include <atomic>
#include <memory>

#include "base/error.hpp"
#include "job/timeline.hpp"

namespace shardwise::kineto {

/// The members of all the process groups of one file. "[0, 1, ...]" can stand for a million.
class MemberCount {
 public:
  /// Throws InputError past the limit.
  GroupPointer keep(ProcessGroup group) {
    constexpr size_t kMostMembers = size_t{1} << 25;
    if ((total_ += group.ranks.size()) > kMostMembers)
      throw InputError("its process groups have over 33 million members in all");
    return std::make_shared<const ProcessGroup>(std::move(group));
  }

 private:
  std::atomic<size_t> total_ = 0;
};

}  // namespace shardwise::kineto
