#include "readers/captures.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include <fmt/format.h>

#include "base/text.hpp"

namespace shardwise {
namespace {

/// A rank, or for a trace that names none, its host and process.
auto owner_of(const Timeline& capture) {
  const bool is_ranked = capture.rank.has_value();
  return std::tuple(!is_ranked, capture.rank.value_or(0), is_ranked ? "" : capture.host,
                    is_ranked ? "" : capture.process);
}

/// One process cannot be profiled twice at once, so captures that overlap are copies. Keeps the
/// fullest, and records which file each dropped one repeats.
std::vector<Timeline> without_copies(std::vector<Timeline> captures,
                                     std::map<std::string, std::string>& originals) {
  std::sort(captures.begin(), captures.end(), [](const Timeline& a, const Timeline& b) {
    return std::tie(b.event_count, a.is_partial, a.paths) <
           std::tie(a.event_count, b.is_partial, b.paths);
  });
  std::vector<Timeline> kept;
  for (Timeline& capture : captures) {
    const auto original = std::find_if(kept.begin(), kept.end(), [&](const Timeline& other) {
      return 2 * capture.span.clipped_to(other.span).length() > capture.span.length();
    });
    if (original == kept.end()) {
      kept.push_back(std::move(capture));
    } else {
      originals[capture.paths.front()] = original->paths.front();
    }
  }
  std::sort(kept.begin(), kept.end(), [](auto& a, auto& b) { return a.span < b.span; });
  return kept;
}

void mark_copies(const std::map<std::string, std::string>& originals, Job& job) {
  std::set<std::string_view> used;
  for (const Timeline& timeline : job.timelines) {
    used.insert(timeline.paths.begin(), timeline.paths.end());
  }
  for (Input& input : job.inputs) {
    const auto original = originals.find(input.path);
    if (original == originals.end() || used.contains(input.path)) continue;
    input.status = InputStatus::kSkipped;
    input.note = fmt::format("it covers the same rank and time as {}", original->second);
  }
}

}  // namespace

void join_captures(std::vector<Timeline> captures, Job& job) {
  std::map<decltype(owner_of(Timeline{})), std::vector<Timeline>> by_owner;
  for (Timeline& capture : captures) by_owner[owner_of(capture)].push_back(std::move(capture));

  std::map<std::string, std::string> originals;
  std::vector<int> restarted;
  for (auto& [owner, all] : by_owner) {
    std::vector<Timeline> kept = without_copies(std::move(all), originals);
    Timeline& joined = job.timelines.emplace_back(std::move(kept.front()));
    bool same_process = true;
    for (size_t i = 1; i < kept.size(); ++i) {
      same_process &= kept[i].process == joined.process && kept[i].host == joined.host;
      joined.append(std::move(kept[i]));
    }
    if (!same_process) restarted.push_back(joined.rank.value_or(0));
  }
  mark_copies(originals, job);
  if (!restarted.empty()) {
    job.warnings.push_back(fmt::format(
        "The traces of {} come from more than one launch, and the figures mix them. Give one "
        "run at a time.",
        name_ranks(restarted)));
  }
}

}  // namespace shardwise
