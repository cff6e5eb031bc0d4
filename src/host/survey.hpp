#pragma once

#include <string>
#include <vector>

#include "host/system_files.hpp"
#include "job/host_survey.hpp"

namespace shardwise::host {

/// Where to look. Tests give a tree of their own.
struct Machine {
  Path root = "/";
  /// Searched for libraries, besides the system's own folders.
  std::vector<std::string> library_folders;

  /// The one that this process runs on, with the folders that its variables name.
  static Machine current();
};

/// Only reads files, and needs neither root nor a GPU library.
HostSurvey survey(const Machine& machine);

// Its parts.
void survey_rdma(const Machine& machine, HostSurvey& host);
void survey_pci(const Path& root, HostSurvey& host);
void survey_limits(const Path& root, HostSurvey& host);

}  // namespace shardwise::host
