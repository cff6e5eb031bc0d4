#pragma once

#include <functional>
#include <set>

#include "readers/launch/training_command.hpp"

namespace shardwise {

/// What running a script would do, worked out without running it.
struct ScriptOutcome {
  /// The last of the commands most like a training run, with its allocation and its variables.
  /// Where there is none, the variables are those at the script's end.
  TrainingCommand launch;
  std::set<const Document*> scripts_used;  ///< sourced or called
  std::vector<Document> files_written;     ///< by here-documents
};

/// Gives the supplied script at a path, or null.
using FindScript = std::function<const Document*(std::string_view path)>;

ScriptOutcome read_script(const Document& document, const FindScript& find_script);

}  // namespace shardwise
