#pragma once

#include <cstdint>
#include <deque>
#include <map>

#include "base/time.hpp"
#include "readers/kineto/name_table.hpp"
#include "readers/kineto/roles.hpp"

namespace shardwise::kineto {

/// What is kept of one record while its file is read. Its size bounds the memory for a large trace.
struct Event {
  static constexpr int kDurationBits = 48;
  static constexpr int kTrackBits = 16;
  static constexpr int kNameBits = 24;

  Nanos start = 0;
  std::uint64_t duration : kDurationBits = 0;
  std::uint64_t track : kTrackBits = 0;  ///< a thread or a stream
  std::uint32_t name : kNameBits = 0;
  Role role : 8 = Role::kRange;
  /// The correlation id of a call or kernel, zero for none; the Dtype of a matrix operator.
  std::uint32_t detail = 0;

  Nanos length() const { return static_cast<Nanos>(duration); }
  Nanos end() const { return start + length(); }
  Interval span() const { return {start, end()}; }
};
static_assert(sizeof(Event) == 24);

/// The strings of one file. A track is "pid", a line feed and "tid".
struct Names {
  NameTable texts{1U << Event::kNameBits};
  NameTable tracks{1U << Event::kTrackBits};

  std::string_view process_of(std::uint32_t track) const {
    const std::string_view both = tracks[track];
    return both.substr(0, both.find('\n'));
  }
};

/// What one event says of a collective. Zero is "not stated", and strings are ids in `texts`.
struct CollectiveDetails {
  std::int64_t input_elements = 0;
  std::int64_t output_elements = 0;
  std::int64_t sequence = -1;
  std::uint32_t operation = 0;
  std::uint32_t group_name = 0;
  std::uint32_t group_description = 0;
  std::uint32_t group_ranks = 0;
  int group_size = 0;
  int first_rank = 0;
  int rank_stride = 0;
  Dtype dtype = Dtype::kUnknown;
};

struct CollectiveEvent : Event {
  CollectiveDetails details;
};

/// One rank's events. Deques, because a vector holds its content twice while it grows.
struct RankEvents {
  std::deque<Event> kernels;  ///< other than collectives
  std::deque<Event> copies;
  std::deque<Event> calls;
  std::deque<Event> operators;
  std::deque<Event> ranges;  ///< all else on the host, and the operators with a role of their own
  std::deque<CollectiveEvent> collective_kernels;
  std::deque<CollectiveEvent> collective_ranges;
  std::int64_t count = 0;  ///< including those that were not worth keeping

  /// Moves the other's events here.
  void absorb(RankEvents& other);
  /// Orders by start, outer before inner, and keeps only the outermost operators.
  void put_in_order(const Names& names);
};

/// Merged traces give each event a rank; other events are filed under this key.
inline constexpr int kUnstatedRank = -1;
using EventsByRank = std::map<int, RankEvents>;

}  // namespace shardwise::kineto
