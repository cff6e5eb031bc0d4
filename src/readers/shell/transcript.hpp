#pragma once

#include "readers/documents/document.hpp"

namespace shardwise {

/// The rows of a log, a terminal session or a message that are shell, without their prompts. Every
/// other row is left empty. A listing of variables, as `env` prints it, comes out as exports.
std::string commands_in_transcript(const Document& document);

}  // namespace shardwise
