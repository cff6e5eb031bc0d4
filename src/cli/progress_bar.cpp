#include "cli/progress_bar.hpp"

#include <chrono>
#include <system_error>

#include <fmt/format.h>

#include "base/statistics.hpp"
#include "base/units.hpp"

namespace shardwise {

ProgressBar::ProgressBar(const ReadProgress& progress, std::ostream* terminal) {
  if (terminal == nullptr) return;
  try {
    thread_ = std::thread([this, &progress, terminal] { draw_until_stopped(progress, *terminal); });
  } catch (const std::system_error&) {
    return;  // A limit on threads costs the bar, and not the answer.
  }
}

ProgressBar::~ProgressBar() {
  {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
  }
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
}

std::string ProgressBar::line(std::uint64_t done, std::uint64_t total) {
  if (total == 0) return "reading " + format_bytes(static_cast<double>(done));
  constexpr size_t kWidth = 30;
  const double fraction = std::min(ratio(done, total), 1.0);
  return fmt::format("reading [{:<{}}] {:3.0f}% of {}",
                     std::string(static_cast<size_t>(fraction * kWidth), '#'), kWidth,
                     fraction * 100, format_bytes(static_cast<double>(total)));
}

void ProgressBar::draw_until_stopped(const ReadProgress& progress, std::ostream& terminal) {
  using std::chrono::milliseconds;
  constexpr std::string_view kEraseLine = "\r\x1b[K";
  std::unique_lock lock(mutex_);
  const auto is_stopped_within = [&](milliseconds time) {
    return wake_.wait_for(lock, time, [this] { return stopped_; });
  };
  if (is_stopped_within(milliseconds(400))) return;
  do {
    terminal << kEraseLine << line(progress.done, progress.total) << std::flush;
  } while (!is_stopped_within(milliseconds(100)));
  terminal << kEraseLine << std::flush;
}

}  // namespace shardwise
