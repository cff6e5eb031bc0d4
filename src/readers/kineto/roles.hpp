#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "job/timeline.hpp"

namespace shardwise::kineto {

/// The event categories that hold facts. The rest are arrows, metadata and copies of other events.
enum class Category : std::uint8_t { kHost, kPython, kRuntime, kKernel, kCopy, kCount };

/// What an event means, as told by its category and name.
enum class Role : std::uint8_t {
  kKernel,
  kCollectiveKernel,
  kCopyToHost,
  kCopyToDevice,
  kOtherCopy,

  kCall,       ///< any call into the GPU runtime that could launch work
  kQueryCall,  ///< launches nothing, and matters only when it is slow
  kSyncCall,
  kCopyCall,

  kOperator,
  kMatrixOperator,
  kFallbackAttention,
  kSoftmax,

  kCollectiveCall,    ///< c10d::allreduce_
  kCollectiveRecord,  ///< record_param_comms
  kNcclRange,         ///< nccl:all_reduce, which lasts only as long as the enqueueing
  kGlooRange,         ///< gloo:all_reduce, which lasts the whole operation
  kLayerRange,        ///< shardwise:all_reduce(...), likewise

  kStep,
  kForward,
  kBackward,
  kOptimizer,
  kLoader,
  kCompile,
  kRange,
  kPythonFrame,
};

std::optional<Category> parse_category(std::string_view text);
Role role_of(Category category, std::string_view name);
/// The wrapper that writes a range of role kForward.
Wrapper wrapper_of(std::string_view forward_range);
Work work_of(std::string_view kernel_name);

}  // namespace shardwise::kineto
