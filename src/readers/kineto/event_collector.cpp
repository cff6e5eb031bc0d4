#include "readers/kineto/event_collector.hpp"

#include <utility>

#include "base/text.hpp"
#include "readers/kineto/values.hpp"

namespace shardwise::kineto {
namespace {

/// Shorter Python frames and runtime queries cannot explain a pause, and are most of a trace.
constexpr Nanos kShortestFrame = kMillisecond;
constexpr Nanos kShortestQuery = 50 * kMicrosecond;

/// The integer in `text` if it is at least zero and below `limit`, else `fallback`.
std::int64_t bounded(std::string_view text, std::int64_t limit, std::int64_t fallback = 0) {
  const std::int64_t value = leading_integer(text).value_or(-1);
  return value >= 0 && value < limit ? value : fallback;
}

/// Whether `event` lies within `outer`; if not, it becomes the new `outer`.
bool is_nested(const Event& event, Event& outer) {
  if (event.track == outer.track && event.duration < outer.duration &&
      outer.span().contains(event.span())) {
    return true;
  }
  outer = event;
  return false;
}

}  // namespace

bool EventCollector::is_wanted(const Record& record) {
  if (!record[Field::kPhase].empty() && record[Field::kPhase] != "X") return false;
  return record[Field::kCategory].empty() || parse_category(record[Field::kCategory]).has_value();
}

bool EventCollector::add(const Record& record) {
  if (record[Field::kPhase].empty()) return false;
  const std::optional<Category> category = parse_category(record[Field::kCategory]);
  if (record[Field::kPhase] != "X" || !category) return true;
  const std::optional<Nanos> start = parse_microseconds(record[Field::kStart]);
  const std::optional<Nanos> duration = parse_microseconds(record[Field::kDuration]);
  if (!start || !duration || *duration < 0 || *duration >> Event::kDurationBits != 0) return false;

  const int rank = rank_of(record);
  if (std::exchange(last_rank_, rank) != rank) outer_operator_ = outer_backward_ = {};
  RankEvents& events = events_[rank];
  ++events.count;
  if (category == Category::kPython && *duration < kShortestFrame) return true;

  const KnownName name = look_up(*category, record[Field::kName]);
  file({*start, static_cast<std::uint64_t>(*duration), track_of(record), name.id, name.role,
        static_cast<std::uint32_t>(leading_integer(record[Field::kCorrelation]).value_or(0))},
       record, events);
  return true;
}

void EventCollector::file(Event event, const Record& record, RankEvents& events) {
  switch (event.role) {
    case Role::kKernel:
      return events.kernels.push_back(event);
    case Role::kCollectiveKernel:
      return events.collective_kernels.push_back({event, details_of(record, event.role)});
    case Role::kCopyToHost:
    case Role::kCopyToDevice:
    case Role::kOtherCopy:
      return events.copies.push_back(event);
    case Role::kQueryCall:
    case Role::kCall:
    case Role::kSyncCall:
    case Role::kCopyCall:
      if (event.role == Role::kQueryCall && event.length() < kShortestQuery) return;
      return events.calls.push_back(event);
    case Role::kOperator:
    case Role::kMatrixOperator:
    case Role::kFallbackAttention:
    case Role::kSoftmax:
      return add_operator(event, record, events);
    case Role::kCollectiveCall:
    case Role::kCollectiveRecord:
    case Role::kNcclRange:
    case Role::kGlooRange:
    case Role::kLayerRange:
      return events.collective_ranges.push_back({event, details_of(record, event.role)});
    default:
      if (event.role == Role::kBackward && is_nested(event, outer_backward_)) return;
      return events.ranges.push_back(event);
  }
}

void EventCollector::add_operator(Event event, const Record& record, RankEvents& events) {
  if (event.role == Role::kMatrixOperator) {
    event.detail = static_cast<std::uint32_t>(first_input_type(record[Field::kInputTypes]));
  }
  const bool is_notable = event.role == Role::kSoftmax
                              ? has_attention_shape(record[Field::kInputDims])
                              : event.role != Role::kOperator;
  if (is_notable) events.ranges.push_back(event);
  if (!is_nested(event, outer_operator_)) events.operators.push_back(event);
}

CollectiveDetails EventCollector::details_of(const Record& record, Role role) {
  constexpr std::int64_t kLargest = std::int64_t{1} << 50;
  const auto text = [&](Field field) { return names_.texts.intern(record[field]).first; };
  const auto small = [&](Field field) {
    return static_cast<int>(bounded(record[field], kMostRanks));
  };
  CollectiveDetails details{.input_elements = bounded(record[Field::kInputElements], kLargest),
                            .output_elements = bounded(record[Field::kOutputElements], kLargest),
                            .sequence = bounded(record[Field::kSequence], kLargest, -1),
                            .operation = text(Field::kCollectiveName),
                            .group_name = text(Field::kGroupName),
                            .group_description = text(Field::kGroupDescription),
                            .group_ranks = text(Field::kGroupRanks),
                            .group_size = small(Field::kGroupSize),
                            .first_rank = small(Field::kFirstRank),
                            .rank_stride = small(Field::kRankStride),
                            .dtype = parse_dtype(record[Field::kDtype])};
  if (details.dtype == Dtype::kUnknown) {
    details.dtype = first_input_type(record[Field::kInputTypes]);
  }
  if (details.input_elements == 0) {
    // A c10d call that has a separate output takes it first.
    const bool has_output = role == Role::kCollectiveCall &&
                            contains_any(record[Field::kName], {"gather", "scatter", "alltoall"});
    details.input_elements = input_elements(record[Field::kInputDims], has_output ? 1 : 0);
    if (has_output) details.output_elements = input_elements(record[Field::kInputDims], 0);
  }
  return details;
}

EventCollector::KnownName EventCollector::look_up(Category category, std::string_view name) {
  auto& known = known_names_[category];
  if (const auto found = known.find(name); found != known.end()) return found->second;
  const auto [id, stored] = names_.texts.intern(name);
  const KnownName result{id, role_of(category, name)};
  if (stored == name) known.emplace(stored, result);
  return result;
}

std::uint32_t EventCollector::track_of(const Record& record) {
  track_text_.assign(record[Field::kProcess]).append(1, '\n').append(record[Field::kThread]);
  const auto found = known_tracks_.find(track_text_);
  if (found != known_tracks_.end()) return found->second;
  const auto [id, stored] = names_.tracks.intern(track_text_);
  known_tracks_.emplace(stored, id);
  return id;
}

int EventCollector::rank_of(const Record& record) {
  std::string_view text = record[Field::kRank];
  // Other merge scripts rename the process instead: "rank 3: 4711", "4711_rank3".
  const std::string_view process = record[Field::kProcess];
  if (const size_t word = text.empty() ? process.find("ank") : std::string_view::npos;
      word != std::string_view::npos) {
    text = process.substr(std::min(process.find_first_not_of(" _-", word + 3), process.size()));
  }
  return static_cast<int>(bounded(text, kMostRanks, kUnstatedRank));
}

EventsByRank EventCollector::take() {
  outer_operator_ = outer_backward_ = {};
  return std::exchange(events_, {});
}

}  // namespace shardwise::kineto
