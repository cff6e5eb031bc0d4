#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/time.hpp"
#include "job/vocabulary.hpp"

// Reads the values of a trace that have a syntax of their own.
namespace shardwise::kineto {

/// Decimal microseconds as exact nanoseconds. Nothing for other text, or for a time so large that
/// a difference of two could overflow.
std::optional<Nanos> parse_microseconds(std::string_view text);

/// The elements in input number `index` of an "Input Dims" array, summed where that input is a
/// list of tensors. Zero where it has no shape.
std::int64_t input_elements(std::string_view dims, size_t index);
/// The first entry of an "Input type" array that is a tensor's type.
Dtype first_input_type(std::string_view types);
/// Whether the first input is a batch of square matrices, large enough to be attention scores.
bool has_attention_shape(std::string_view dims);

/// The sorted members that a list such as "[0, 8, 16]" names. A list cut short with "..." is
/// continued to `size` members where its stride is even, and is otherwise unknown, so empty.
std::vector<int> parse_rank_list(std::string_view text, int size);
/// Empty where the ranks would not be valid.
std::vector<int> strided_ranks(int first, int stride, int size);

}  // namespace shardwise::kineto
