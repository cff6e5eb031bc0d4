#pragma once

#include <cstdint>
#include <limits>
#include <unordered_map>
#include <vector>

#include "readers/kineto/events.hpp"

namespace shardwise::kineto {

/// Links device work to the call that launched it, by correlation id: the one link that holds in
/// every version of the format.
class Launches {
 public:
  static constexpr Nanos kBeforeRecording = std::numeric_limits<Nanos>::min();

  /// `events` must be in order, and outlive this.
  explicit Launches(const RankEvents& events);

  /// Null where the call was not recorded.
  const Event* call_of(const Event& kernel) const;
  /// When the kernel was launched. Without a call, a kernel that runs before every linked kernel
  /// of its stream was queued before recording began; for any other, its start is all there is.
  Nanos time_of(const Event& kernel) const { return time_of(kernel, call_of(kernel)); }
  Nanos time_of(const Event& kernel, const Event* call) const;

 private:
  const std::deque<Event>& calls_;
  std::vector<std::pair<std::uint32_t, std::uint32_t>> call_by_correlation_;
  std::unordered_map<std::uint32_t, Nanos> first_linked_start_;
};

}  // namespace shardwise::kineto
