#pragma once

#include <string_view>

// Finds structure in JSON text without parsing it. Positions are npos where nothing is found.
namespace shardwise::kineto {

/// The position after the bracket that closes the object or array opening at `start`.
size_t container_end(std::string_view text, size_t start);

/// Where an event that follows another begins: a "{" after "}," whose object has a "ph" key.
/// Valid JSON cannot hold that inside a string, and no other object in a trace has that key, so a
/// trace can be cut there without reading what comes before.
size_t next_event_start(std::string_view text, size_t from);
size_t last_event_start(std::string_view text);

struct EventArrayStart {
  size_t key = std::string_view::npos;    ///< the opening quote of "traceEvents"
  size_t first = std::string_view::npos;  ///< just after the "["
};
EventArrayStart find_event_array(std::string_view text);

}  // namespace shardwise::kineto
