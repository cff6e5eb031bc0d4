#pragma once

#include <string>

#include "base/byte_source.hpp"
#include "readers/text/text_facts.hpp"

namespace shardwise {

/// Streams a text through every line reader. `failure` gets the cause where the stream breaks.
/// Unless `reads_all`, it is given up once its start proves to be of no known kind.
TextFacts read_text(const std::string& path, ByteSource& source, bool reads_all, int threads,
                    std::string& failure);

}  // namespace shardwise
