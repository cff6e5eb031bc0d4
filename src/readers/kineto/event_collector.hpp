#pragma once

#include <string>
#include <unordered_map>

#include "readers/kineto/events.hpp"
#include "readers/kineto/record.hpp"

namespace shardwise::kineto {

/// Turns records into compact events, and drops those that no analysis needs. One for each thread.
class EventCollector {
 public:
  explicit EventCollector(Names& names) : names_(names) {}

  /// Whether a record that has these fields so far could be kept.
  static bool is_wanted(const Record& record);
  /// False where the record should have been an event but lacks a usable time.
  bool add(const Record& record);
  /// Everything added since the last call.
  EventsByRank take();

 private:
  struct KnownName {
    std::uint32_t id = 0;
    Role role = Role::kRange;
  };

  KnownName look_up(Category category, std::string_view name);
  std::uint32_t track_of(const Record& record);
  static int rank_of(const Record& record);
  CollectiveDetails details_of(const Record& record, Role role);
  void file(Event event, const Record& record, RankEvents& events);
  void add_operator(Event event, const Record& record, RankEvents& events);

  Names& names_;
  EventsByRank events_;
  // These spare the shared tables' locks.
  EnumArray<Category, std::unordered_map<std::string_view, KnownName>> known_names_;
  std::unordered_map<std::string_view, std::uint32_t> known_tracks_;
  std::string track_text_;
  // The last kept event of each kind whose inner events say nothing new.
  Event outer_operator_;
  Event outer_backward_;
  int last_rank_ = kUnstatedRank;
};

}  // namespace shardwise::kineto
