#pragma once

#include <memory>

#include "base/byte_source.hpp"

namespace shardwise {

/// A browser saves a plain file that it shows as HTML, with the text in a `<pre>`. This gives the
/// text of such a page, and null for anything else.
std::unique_ptr<ByteSource> open_saved_page(PeekableSource& source);

}  // namespace shardwise
