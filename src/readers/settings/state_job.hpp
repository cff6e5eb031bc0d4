#pragma once

#include "job/job.hpp"
#include "readers/settings/settings.hpp"

namespace shardwise {

// What settings mean, decided once for every format. Each reads what the one before it stated.

/// The allocation, the launcher, and the job's size.
void state_launch(const Settings& settings, Job& job);
/// The framework, and how the model is sharded and wrapped.
void state_sharding(const Settings& settings, Job& job);
/// The model, the batch and the dtypes.
void state_training(const Settings& settings, Job& job);

inline void state_count(const Settings& settings, Key key, Fact<int>& fact) {
  if (const int count = settings.count(key); count > 0) fact.state(count, settings.source(key));
}

inline void state_flag(const Settings& settings, Key key, Fact<bool>& fact) {
  if (const std::optional<bool> flag = settings.flag(key)) fact.state(*flag, settings.source(key));
}

}  // namespace shardwise
