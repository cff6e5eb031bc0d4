#pragma once

#include <string>
#include <string_view>

namespace shardwise {

/// `text` with access tokens, keys and passwords replaced by "[redacted]".
std::string without_secrets(std::string_view text);

/// What any output may show of a user's text: printable, and without secrets.
std::string safe_to_show(std::string_view text);

/// Whether a variable of this name may hold one.
bool is_secret_name(std::string_view name);

/// The start of a user's text. Secrets go before the cut, which could otherwise leave half of one
/// unrecognised.
std::string excerpt(std::string_view text, size_t limit);

/// A name from a user's file, short enough to stand in a sentence.
std::string quoted_name(std::string_view name);

}  // namespace shardwise
