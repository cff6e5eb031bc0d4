#include "readers/kineto/launches.hpp"

#include <algorithm>

namespace shardwise::kineto {

Launches::Launches(const RankEvents& events) : calls_(events.calls) {
  call_by_correlation_.reserve(calls_.size());
  std::uint32_t index = 0;
  for (const Event& call : calls_) {
    if (call.detail != 0) call_by_correlation_.emplace_back(call.detail, index);
    ++index;
  }
  if (!std::is_sorted(call_by_correlation_.begin(), call_by_correlation_.end())) {
    std::sort(call_by_correlation_.begin(), call_by_correlation_.end());
  }
  const auto note_first = [&](const auto& kernels) {
    for (const Event& kernel : kernels) {
      const auto known = first_linked_start_.find(kernel.track);
      if ((known == first_linked_start_.end() || kernel.start < known->second) &&
          call_of(kernel) != nullptr) {
        first_linked_start_[kernel.track] = kernel.start;
      }
    }
  };
  note_first(events.kernels);
  note_first(events.collective_kernels);
}

const Event* Launches::call_of(const Event& kernel) const {
  const auto found = std::lower_bound(call_by_correlation_.begin(), call_by_correlation_.end(),
                                      std::pair(kernel.detail, 0U));
  if (found == call_by_correlation_.end() || found->first != kernel.detail) return nullptr;
  return &calls_[found->second];
}

Nanos Launches::time_of(const Event& kernel, const Event* call) const {
  if (call != nullptr) return call->start;
  const auto first = first_linked_start_.find(kernel.track);
  const bool is_backlog = first != first_linked_start_.end() && kernel.start < first->second;
  return is_backlog ? kBeforeRecording : kernel.start;
}

}  // namespace shardwise::kineto
