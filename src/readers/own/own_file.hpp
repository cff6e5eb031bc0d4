#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "job/job.hpp"

namespace shardwise {

// The files that `probe` and `run --record` write. docs/formats.md describes them.

inline constexpr std::string_view kProbeFormat = "shardwise-probe";
inline constexpr std::string_view kRecordingFormat = "shardwise-recording";
/// Raise it only together with a migration: stored files must keep their meaning.
inline constexpr int kOwnFormatVersion = 1;

struct OwnFile {
  size_t input = 0;  ///< its place in Job::inputs
  std::string text;
};

bool looks_like_own_file(std::string_view head);

/// States what the files say, after every other input has, and settles their entries in
/// `job.inputs`. A damaged one stops no other.
void join_own_files(std::vector<OwnFile> files, Job& job);

}  // namespace shardwise
