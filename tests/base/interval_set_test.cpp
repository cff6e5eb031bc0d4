#include "base/interval_set.hpp"

#include <random>

#include "support/diagnosis.hpp"

namespace shardwise::testing {
namespace {

TEST(IntervalSet, JoinsWhatOverlapsOrTouches) {
  const IntervalSet set({{10, 20}, {0, 5}, {5, 7}, {12, 15}, {30, 30}});
  EXPECT_THAT(set.intervals(), ElementsAre(Interval{0, 7}, Interval{10, 20}));
  EXPECT_EQ(set.length_within({6, 11}), 2);
}

TEST(IntervalSet, AgreesWithCountingEveryInstant) {
  std::mt19937 random(1);
  const auto draw = [&] {
    std::vector<Interval> intervals(random() % 8);
    for (Interval& interval : intervals) {
      interval.start = static_cast<Nanos>(random() % 50);
      interval.end = interval.start + static_cast<Nanos>(random() % 12);
    }
    return intervals;
  };
  for (int round = 0; round < 300; ++round) {
    const std::vector<Interval> a = draw();
    const std::vector<Interval> b = draw();
    const IntervalSet either = IntervalSet(a) | IntervalSet(b);
    const IntervalSet only = IntervalSet(a) - IntervalSet(b);
    for (Nanos time = 0; time < 64; ++time) {
      const auto holds = [&](Interval interval) { return interval.contains(time); };
      ASSERT_EQ(either.contains(time),
                std::ranges::any_of(a, holds) || std::ranges::any_of(b, holds));
      ASSERT_EQ(only.contains(time),
                std::ranges::any_of(a, holds) && std::ranges::none_of(b, holds));
    }
  }
}

}  // namespace
}  // namespace shardwise::testing
