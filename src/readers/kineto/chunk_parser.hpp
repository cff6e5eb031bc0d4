#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "readers/kineto/chunk_source.hpp"
#include "readers/kineto/event_collector.hpp"

namespace shardwise::kineto {

/// The events of one chunk that belong to one JSON document.
struct Batch {
  EventsByRank events;
  std::int64_t records = 0;
  std::int64_t repaired = 0;
  std::int64_t skipped = 0;
  /// Set where the array of events closed: the text from there to the end of the file, or to the
  /// "traceEvents" key of a further document.
  std::optional<std::string> trailer;
};

/// Parses a chunk in one pass where it is valid JSON, and otherwise record by record, mending what
/// it can. Both ways give the same events. One for each thread.
class ChunkParser {
 public:
  explicit ChunkParser(Names& names);
  ChunkParser(const ChunkParser&) = delete;
  ChunkParser& operator=(const ChunkParser&) = delete;
  ~ChunkParser();

  /// At least one batch; more where several documents were joined end to end.
  std::vector<Batch> parse(const Chunk& chunk);

 private:
  bool parse_whole(std::string_view array, Batch& batch);
  void parse_piece(std::string_view piece, bool ends_file, std::vector<Batch>& batches);
  size_t parse_one(std::string_view text, Batch& batch);
  bool add_if_valid(std::string_view object);

  struct Json;
  std::unique_ptr<Json> json_;
  EventCollector collector_;
};

}  // namespace shardwise::kineto
