#include <filesystem>

#include "fuzz/targets.hpp"
#include "support/diagnosis.hpp"

namespace shardwise::testing {
namespace {

// Many of these only ever failed under the sanitizers.
TEST(Fuzzing, WhatItFoundStaysMended) {
  int count = 0;
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(in_repository("tests/fuzz/found"))) {
    if (!entry.is_regular_file()) continue;
    const fuzz::Target& target = fuzz::all_targets().at(entry.path().parent_path().filename());
    EXPECT_NO_THROW(target(content_of(entry.path()))) << entry.path();
    ++count;
  }
  EXPECT_GT(count, 0);
}

}  // namespace
}  // namespace shardwise::testing
