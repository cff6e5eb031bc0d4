#pragma once

#include <cstdint>
#include <span>

#include "readers/shell/variables.hpp"

namespace shardwise {

/// Ordered so that "and" is the minimum, and "or" the maximum.
enum class Truth : std::uint8_t { kNo, kMaybe, kYes };

inline Truth truth_of(bool holds) { return holds ? Truth::kYes : Truth::kNo; }
inline Truth negated(Truth truth) {
  return truth == Truth::kMaybe ? truth : truth_of(truth == Truth::kNo);
}

/// The outcome of `test`, `[` or `[[`, from the words between the brackets.
Truth evaluate_test(std::span<const Field> words);
/// Whether a `case` pattern takes `subject`.
Truth matches_pattern(const Field& subject, const Field& pattern);

}  // namespace shardwise
