#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "job/job.hpp"
#include "readers/settings/settings.hpp"

namespace shardwise {

using Variables = std::map<std::string, Fact<std::string>, std::less<>>;

/// What the training loop's own timers said, in the last launch of a log.
struct Timings {
  std::optional<Seen<double>> step;
  std::optional<Seen<double>> run_average;       ///< of a step, with start-up and evaluation in it
  std::optional<Seen<double>> micro_batch;       ///< a typical one
  std::optional<Seen<double>> last_micro_batch;  ///< of a step, where only that is timed
  std::optional<Seen<double>> tokens_per_second;
  std::optional<Seen<double>> samples_per_second;
  std::optional<Seen<double>> data_share;
  std::optional<Seen<double>> optimizer_share;
  std::optional<Seen<double>> collective_share;
  StepHistory history;
  /// Tokens or samples a second, for a log that gives no times.
  StepHistory rates;

  /// Takes from another log of the same launch whatever this one lacks.
  void fill_from(const Timings& other) {
    for (const auto timer :
         {&Timings::step, &Timings::run_average, &Timings::micro_batch, &Timings::last_micro_batch,
          &Timings::tokens_per_second, &Timings::samples_per_second, &Timings::data_share,
          &Timings::optimizer_share, &Timings::collective_share}) {
      if (!(this->*timer)) this->*timer = other.*timer;
    }
    if (history.seconds.empty()) history = other.history;
    if (rates.seconds.empty()) rates = other.rates;
  }

  bool shows_training() const {
    return step || run_average || micro_batch || last_micro_batch || tokens_per_second ||
           samples_per_second;
  }
};

/// What NCCL said, in the last launch of a log.
struct NcclRun {
  std::vector<NcclHost> hosts;
  std::optional<Seen<std::string>> version;
  std::optional<Seen<int>> nodes;
  std::optional<Seen<int>> ranks;  ///< of the largest communicator
  Signs signs;
  std::int64_t previous_launch_end = 0;  ///< a line, like the next
  std::int64_t last_line = 0;
};

/// One launch, as a log shows it.
struct LoggedRun {
  Settings settings;
  Signs signs;
  Timings timings;
  NcclRun nccl;
  std::vector<Seen<std::string>> files_not_found;
  std::int64_t restart_line = 0;  ///< where the framework last started over
};

/// A kept line of a text, for the readers that need to see more than one at a time.
struct KeptLine {
  std::int64_t number = 0;
  std::string raw;
  size_t body_start = 0;

  std::string_view body() const { return std::string_view(raw).substr(body_start); }
};

/// What the line readers found in one file.
struct TextFacts {
  std::string path;
  std::set<std::string_view> kinds;
  LoggedRun run;
  std::int64_t last_outcome_line = 0;  ///< of the latest step or crash

  // These hold whichever launch counts.
  Settings machine;
  Signs signs;
  Hardware hardware;
  Variables packages;
  std::vector<std::string> listed_paths;

  std::vector<KeptLine> lines;  ///< those that no line reader claimed
  bool is_log = false;  ///< it holds a run's output, so it is no script or config as a whole
};

}  // namespace shardwise
