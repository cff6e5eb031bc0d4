#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "cli/job_flags.hpp"
#include "predict/from_job.hpp"
#include "predict/prediction.hpp"

namespace shardwise::predict {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

/// Llama 2 13B, fully sharded over two A100 nodes, unless `flags` say otherwise.
inline Job job_with(JobFlags flags) {
  flags.insert({{"--model", "llama2-13b"}, {"--gpu", "a100-80gb"}, {"--nodes", "2"}});
  Job job;
  state_flags(flags, job);
  return job;
}

inline Workload workload_with(JobFlags flags) { return *workload_from(job_with(std::move(flags))); }

inline Prediction prediction_with(JobFlags flags) {
  return *predict_step(workload_with(std::move(flags)));
}

/// Within a share of `expected`.
inline auto about(double expected, double share) {
  return ::testing::DoubleNear(expected, expected * share);
}

}  // namespace shardwise::predict
