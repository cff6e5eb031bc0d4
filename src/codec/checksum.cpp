#include "codec/checksum.hpp"

// This header redirects XXH3_64bits to the variant that picks AVX2 or AVX-512 at run time.
#ifdef SHARDWISE_XXHASH_DISPATCHES
#include <xxh_x86dispatch.h>
#else
#include <xxhash.h>
#endif

namespace shardwise::codec {

std::uint64_t checksum(Bytes bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

}  // namespace shardwise::codec
