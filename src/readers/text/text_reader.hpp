#pragma once

#include <string>

#include "base/byte_source.hpp"
#include "readers/text/text_facts.hpp"

namespace shardwise {

/// Streams a text through every line reader. `failure` gets the cause where the stream breaks.
/// Unless the user `named` the file, it is given up once its start proves to be of no known kind.
TextFacts read_text(const std::string& path, ByteSource& source, bool named, int threads,
                    std::string& failure);

}  // namespace shardwise
