#pragma once

#include <functional>
#include <string>

#include "base/byte_source.hpp"
#include "readers/text/keyword_index.hpp"
#include "readers/text/line.hpp"

namespace shardwise {

using LineVisitor = std::function<bool(const Line&)>;

/// Gives each line of `source` to `visit`, until that returns false. A carriage return starts a new
/// line with the same number, as a progress bar's redraw does. Longer lines than `kLongestLine`
/// come in pieces. Throws InputError where the stream breaks, after the lines before the break.
void for_each_line(const std::string& path, ByteSource& source, const KeywordIndex& index,
                   int threads, const LineVisitor& visit);

inline constexpr size_t kLongestLine = size_t{256} << 10;

}  // namespace shardwise
