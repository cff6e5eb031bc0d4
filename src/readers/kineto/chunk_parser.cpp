#include "readers/kineto/chunk_parser.hpp"

#include <cstring>

#include <simdjson.h>

#include "base/text.hpp"
#include "readers/kineto/json_repair.hpp"
#include "readers/kineto/json_scan.hpp"

namespace shardwise::kineto {
namespace {

namespace ondemand = simdjson::ondemand;
static_assert(Chunk::kPadding >= simdjson::SIMDJSON_PADDING);

constexpr Field kIgnoredField = Field::kCount;

/// `key` points after the opening quote, into padded text. Inlined, this is a compare or two.
template <size_t Size>
bool key_is(const char* key, const char (&name)[Size]) {
  return std::memcmp(key, name, Size - 1) == 0 && key[Size - 1] == '"';
}

Field event_field(const char* key) {
  if (key_is(key, "ph")) return Field::kPhase;
  if (key_is(key, "cat")) return Field::kCategory;
  if (key_is(key, "name")) return Field::kName;
  if (key_is(key, "pid")) return Field::kProcess;
  if (key_is(key, "tid")) return Field::kThread;
  if (key_is(key, "ts")) return Field::kStart;
  if (key_is(key, "dur")) return Field::kDuration;
  return kIgnoredField;
}

Field argument_field(const char* key) {
  if (key_is(key, "correlation")) return Field::kCorrelation;
  if (key_is(key, "rank")) return Field::kRank;
  if (key_is(key, "Input Dims") || key_is(key, "Input dims")) return Field::kInputDims;
  if (key_is(key, "Input type")) return Field::kInputTypes;
  if (key_is(key, "Collective name")) return Field::kCollectiveName;
  if (key_is(key, "In msg nelems")) return Field::kInputElements;
  if (key_is(key, "Out msg nelems")) return Field::kOutputElements;
  if (key_is(key, "dtype")) return Field::kDtype;
  if (key_is(key, "Seq")) return Field::kSequence;
  if (key_is(key, "Group size")) return Field::kGroupSize;
  if (key_is(key, "Process Group Name") || key_is(key, "Process Group ID"))
    return Field::kGroupName;
  if (key_is(key, "Process Group Description")) return Field::kGroupDescription;
  if (key_is(key, "Process Group Ranks")) return Field::kGroupRanks;
  if (key_is(key, "Global rank start")) return Field::kFirstRank;
  if (key_is(key, "Global rank stride")) return Field::kRankStride;
  return kIgnoredField;
}

// These functions return false where the JSON is invalid.

bool read_array(ondemand::value& value, std::string_view& text) {
  ondemand::array array;
  return value.get_array().get(array) == 0 && array.raw_json().get(text) == 0;
}

bool read_escaped(ondemand::value& value, std::string_view& text) {
  return value.get_string().get(text) == 0;
}

// It runs for every key of a trace, so it is inlined, and keeps the token in registers.
[[gnu::always_inline]] inline bool read_field(ondemand::value& value, Field field, Record& record) {
  const std::string_view token = value.raw_json_token();
  const char* first = token.data();
  size_t size = token.size();
  // The parser would take a missing value for a container, and skip what follows it.
  if (size == 0 || *first == ',' || *first == '}') return false;
  if (field == kIgnoredField) return true;
  if (*first == '[') return read_array(value, record[field]);
  while (is_space(first[size - 1])) --size;
  if (*first == '"') {
    ++first;
    size -= std::min<size_t>(size, 2);
    if (field == Field::kName && std::memchr(first, '\\', size) != nullptr) {
      return read_escaped(value, record[field]);
    }
  } else if (size == 4 && std::memcmp(first, "null", 4) == 0) {
    return true;
  }
  record[field] = {first, size};
  return true;
}

bool read_arguments(ondemand::object& arguments, Record& record) {
  for (auto entry : arguments) {
    if (entry.error() != 0) return false;
    ondemand::field& field = entry.value_unsafe();
    if (!read_field(field.value(), argument_field(field.key().raw()), record)) return false;
  }
  return true;
}

bool read_record(ondemand::object& object, Record& record) {
  for (auto entry : object) {
    if (entry.error() != 0) return false;
    ondemand::field& field = entry.value_unsafe();
    const char* const key = field.key().raw();
    ondemand::object arguments;
    if (key_is(key, "args") && EventCollector::is_wanted(record) &&
        field.value().get_object().get(arguments) == 0) {
      if (!read_arguments(arguments, record)) return false;
    } else if (!read_field(field.value(), event_field(key), record)) {
      return false;
    }
  }
  return true;
}

bool is_consumed(ondemand::document& document) {
  return document.current_location().error() == simdjson::OUT_OF_BOUNDS;
}

}  // namespace

struct ChunkParser::Json {
  ondemand::parser parser;
  std::string padded;

  /// `text` must be followed by padding.
  bool open(std::string_view text, ondemand::document& document) {
    return parser.iterate(text.data(), text.size(), text.size() + Chunk::kPadding).get(document) ==
           0;
  }
};

ChunkParser::ChunkParser(Names& names) : json_(std::make_unique<Json>()), collector_(names) {}
ChunkParser::~ChunkParser() = default;

std::vector<Batch> ChunkParser::parse(const Chunk& chunk) {
  std::vector<Batch> batches(1);
  if (chunk.is_last || !parse_whole(chunk.text, batches[0])) {
    collector_.take();
    batches[0] = {};
    const std::string_view text = chunk.text.substr(1, chunk.text.size() - (chunk.is_last ? 1 : 2));
    for (size_t start = 0; start < text.size();) {
      const size_t end = std::min(next_event_start(text, start + 1), text.size());
      parse_piece(text.substr(start, end - start), chunk.is_last && end == text.size(), batches);
      start = end;
    }
  }
  batches.back().events = collector_.take();
  return batches;
}

bool ChunkParser::parse_whole(std::string_view array, Batch& batch) {
  ondemand::document document;
  ondemand::array elements;
  if (!json_->open(array, document) || document.get_array().get(elements) != 0) return false;
  for (auto element : elements) {
    ondemand::object object;
    Record record;
    if (element.get_object().get(object) != 0 || !read_record(object, record) ||
        !collector_.add(record)) {
      return false;
    }
    ++batch.records;
  }
  return is_consumed(document);
}

// A piece runs from one recognisable event to the next, so damage cannot spread beyond it.
void ChunkParser::parse_piece(std::string_view piece, bool ends_file, std::vector<Batch>& batches) {
  for (size_t at = 0; (at = piece.find_first_not_of(", \t\r\n", at)) != std::string_view::npos;) {
    Batch& batch = batches.back();
    const std::string_view rest = piece.substr(at);
    if (rest[0] == '{') {
      at += parse_one(rest, batch);
    } else if (const EventArrayStart next = find_event_array(rest);
               rest[0] == ']' && (ends_file || next.key != std::string_view::npos)) {
      batch.trailer = rest.substr(0, next.key).substr(1);
      if (next.key == std::string_view::npos) return;
      batch.events = collector_.take();
      batches.emplace_back();
      at += next.first;
    } else {
      ++batch.records;
      ++batch.skipped;
      at = piece.find_first_of("{]", rest[0] == '[' ? container_end(piece, at) : at + 1);
    }
  }
}

// Returns how much of `text` the record took.
size_t ChunkParser::parse_one(std::string_view text, Batch& batch) {
  ++batch.records;
  const size_t end = container_end(text, 0);
  if (end != std::string_view::npos && add_if_valid(text.substr(0, end))) return end;
  const std::optional<RepairedJson> repaired = repair_object(text);
  ++(repaired && add_if_valid(repaired->json) ? batch.repaired : batch.skipped);
  return repaired ? repaired->consumed : std::min(end, text.size());
}

bool ChunkParser::add_if_valid(std::string_view object) {
  json_->padded.assign(object).append(Chunk::kPadding, ' ');
  ondemand::document document;
  ondemand::object fields;
  Record record;
  return json_->open({json_->padded.data(), object.size()}, document) &&
         document.get_object().get(fields) == 0 && read_record(fields, record) &&
         is_consumed(document) && collector_.add(record);
}

}  // namespace shardwise::kineto
