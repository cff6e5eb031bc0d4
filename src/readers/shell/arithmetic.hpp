#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

namespace shardwise {

using NumberOfName = std::function<std::optional<std::int64_t>(std::string_view)>;

/// The value of the inside of $(( )), with + - * / % ** and comparisons. Nothing for anything else,
/// for a name without a number, and on overflow.
std::optional<std::int64_t> evaluate_arithmetic(std::string_view text,
                                                const NumberOfName& number_of);

}  // namespace shardwise
