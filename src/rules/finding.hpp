#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace shardwise {

enum class Severity : std::uint8_t {
  kCause,    ///< the input proves it
  kSuspect,  ///< it fits the input, which does not prove it
  kNote,     ///< worth knowing, but it does not explain a slow run
};

enum class Basis : std::uint8_t { kMeasured, kEstimated };

struct Evidence {
  std::string path;
  std::string text;
  std::optional<std::int64_t> line;  ///< only where `text` quotes that line of the file
};

struct Finding {
  std::string rule;
  Severity severity = Severity::kNote;
  std::string summary;
  std::optional<double> seconds_lost;  ///< per step
  Basis basis = Basis::kEstimated;
  std::vector<int> ranks;  ///< those at fault, where some are
  std::vector<Evidence> evidence;
  std::string fix;
  std::string confirm;           ///< what settles it, should it be a suspect
  std::string caused_by;         ///< the rule whose finding this is a symptom of
  bool is_about_a_link = false;  ///< a straggler that is slow to send, not to compute

  bool is_serious() const { return severity != Severity::kNote; }
};

/// Something that the input could not answer, and how to get input that can.
struct Unchecked {
  std::string what;
  std::string remedy;
};

}  // namespace shardwise
