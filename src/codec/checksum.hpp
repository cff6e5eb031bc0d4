#pragma once

#include "codec/element.hpp"

namespace shardwise::codec {

/// XXH3, 64 bits. It detects accidents, not forgery.
std::uint64_t checksum(Bytes bytes);

}  // namespace shardwise::codec
