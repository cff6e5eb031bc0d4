#pragma once

#include <cstdint>
#include <string_view>

#include "base/enum_array.hpp"

namespace shardwise::kineto {

/// The keys of a record, and of its "args", that we read.
enum class Field : std::uint8_t {
  kPhase,
  kCategory,
  kName,
  kProcess,
  kThread,
  kStart,
  kDuration,
  kCorrelation,
  kRank,
  kInputDims,
  kInputTypes,
  kCollectiveName,
  kInputElements,
  kOutputElements,
  kDtype,
  kSequence,
  kGroupSize,
  kGroupName,
  kGroupDescription,
  kGroupRanks,
  kFirstRank,
  kRankStride,
  kCount
};

/// One element of "traceEvents": the text of each field, without quotes, and empty where absent.
/// The views last until the parser moves on.
using Record = EnumArray<Field, std::string_view>;

}  // namespace shardwise::kineto
