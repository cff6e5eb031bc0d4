#pragma once

#include <functional>

namespace shardwise {

/// The cores that this process may use, capped: a login node's cores are shared, and each thread
/// holds buffers.
int default_thread_count();

/// Runs `work` on `threads` threads, the caller's among them, and rethrows the first exception.
/// Runs on fewer where the system refuses more, so the copies must share one queue of work.
void run_on_threads(int threads, const std::function<void()>& work);

}  // namespace shardwise
