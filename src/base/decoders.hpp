#pragma once

#include <memory>

#include "base/byte_source.hpp"

namespace shardwise {

/// A source that undoes the gzip, zstd or UTF-16 encoding of `source`, or null where its first
/// bytes show none of them. `source` must outlive the result.
std::unique_ptr<ByteSource> open_decoder(PeekableSource& source);

}  // namespace shardwise
