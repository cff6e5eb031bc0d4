#pragma once

#include <condition_variable>
#include <mutex>
#include <ostream>
#include <string>
#include <thread>

#include "readers/read_inputs.hpp"

namespace shardwise {

/// Redraws one line for as long as it lives, once reading has proved slow, and erases it at the
/// end.
class ProgressBar {
 public:
  /// Does nothing where `terminal` is null.
  ProgressBar(const ReadProgress& progress, std::ostream* terminal);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  /// With no total, as for a pipe, only the bytes so far.
  static std::string line(std::uint64_t done, std::uint64_t total);

 private:
  void draw_until_stopped(const ReadProgress& progress, std::ostream& terminal);

  std::mutex mutex_;
  std::condition_variable wake_;
  bool stopped_ = false;
  std::thread thread_;
};

}  // namespace shardwise
