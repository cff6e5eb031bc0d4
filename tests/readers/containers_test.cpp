#include <filesystem>

#include "support/diagnosis.hpp"
#include "support/simulated_job.hpp"

namespace shardwise::testing {
namespace {

class Containers : public ::testing::Test {
 protected:
  Containers() {
    job_.steps(40, [&](int) {
      ddp_micro_batch(job_);
      job_.optimizer();
    });
  }

  static void expect_whole(const Job& read, size_t ranks) {
    ASSERT_EQ(read.timelines.size(), ranks);
    for (const Timeline& timeline : read.timelines) {
      EXPECT_EQ(timeline.compute_total, 40 * 30'200 * kMicrosecond);
    }
    for (const Input& input : read.inputs)
      EXPECT_EQ(input.status, InputStatus::kRead) << input.note;
  }

  SimulatedJob job_{{.ranks = 2}};
};

TEST_F(Containers, ContentDecidesAndNotTheName) {
  for (const char* filter : {"gzip", "zstd", "xz", "bzip2"}) {
    SCOPED_TRACE(filter);
    expect_whole(read_files({{"notes.txt", compressed(job_.trace(0), filter)}}), 1);
  }
  expect_whole(read_files({{"trace.gz", job_.trace(0)}}), 1);
}

TEST_F(Containers, EncodingsOfWindowsEditors) {
  expect_whole(read_files({{"a.json", "\xef\xbb\xbf" + replaced(job_.trace(0), "\n", "\r\n")}}), 1);
  expect_whole(read_files({{"a.json", as_utf16(job_.trace(0))}}), 1);
}

TEST_F(Containers, ArchivesAndTheirLayers) {
  const NamedFiles members{{"run/a.json.gz", compressed(job_.trace(0), "gzip")},
                           {"run/b.json", job_.trace(1)},
                           {"__MACOSX/run/._b.json", "resource fork"}};
  const std::string tar = archived(members, "gnutar");
  for (const std::string& bytes :
       {archived(members, "zip"), tar, compressed(tar, "gzip"), compressed(tar, "zstd"),
        compressed(tar, "xz"), archived({{"inner.zip", archived(members, "zip")}}, "gnutar")}) {
    const Job read = read_files({{"traces", bytes}});
    expect_whole(read, 2);
    EXPECT_THAT(read.inputs[1].path, ::testing::EndsWith("!run/b.json"));
  }
}

TEST_F(Containers, DocumentsJoinedEndToEnd) {
  expect_whole(read_files({{"all", job_.trace(0) + job_.trace(1)}}), 2);
  const Job read =
      read_files({{"all", compressed(job_.trace(0), "gzip") + compressed(job_.trace(1), "gzip")}});
  expect_whole(read, 2);
  EXPECT_EQ(read.timelines[1].rank, 1);
}

TEST_F(Containers, ACutStreamGivesWhatItHolds) {
  for (const char* filter : {"gzip", "xz"}) {
    const std::string bytes = compressed(job_.trace(0), filter);
    const Job read = read_files({{"a", bytes.substr(0, bytes.size() * 9 / 10)}});
    ASSERT_EQ(read.timelines.size(), 1) << filter;
    EXPECT_EQ(read.inputs[0].status, InputStatus::kPartial);
    EXPECT_GT(read.timelines[0].compute_total, 15 * 30'200 * kMicrosecond);
  }
}

TEST_F(Containers, AWrongChecksumIsReported) {
  std::string bytes = compressed(job_.trace(0), "gzip");
  bytes[bytes.size() - 6] ^= 1;
  const Job read = read_files({{"a.gz", bytes}});
  EXPECT_EQ(read.inputs[0].status, InputStatus::kPartial);
  EXPECT_THAT(read.inputs[0].note, HasSubstr("checksum"));
}

TEST_F(Containers, OneBadFileStopsNoOther) {
  const Job read = read_files({{"a", ""},
                               {"b", std::string("\0\1\2", 3)},
                               {"c.gz", "\x1f\x8b garbage"},
                               {"d.zip", "PK\x03\x04 garbage"},
                               {"e.json", job_.trace(0)}});
  EXPECT_EQ(read.timelines.size(), 1);
  ASSERT_EQ(read.inputs.size(), 5);
  for (size_t i = 0; i < 4; ++i) {
    EXPECT_EQ(read.inputs[i].status, InputStatus::kSkipped);
    EXPECT_THAT(read.inputs[i].note, Not(IsEmpty()));
  }
}

TEST_F(Containers, ALinkThatLeadsBackIsFollowedOnce) {
  const Scratch scratch;
  const std::string file = scratch.write("run/a.json", job_.trace(0));
  std::filesystem::create_directory_symlink(scratch.path(), scratch.path() + "/run/loop");
  EXPECT_EQ(read_paths({scratch.path(), file}).inputs.size(), 1);
}

TEST_F(Containers, ASecondCopyOfACaptureCountsOnce) {
  const Job read =
      read_files({{"a.json", job_.trace(0)}, {"b.json.gz", compressed(job_.trace(0), "gzip")}});
  ASSERT_EQ(read.timelines.size(), 1);
  EXPECT_EQ(read.timelines[0].steps.size(), 40);
  EXPECT_THAT(read.inputs[1].note, HasSubstr("same rank and time"));
}

TEST_F(Containers, CapturesOfOneRankAreJoined) {
  const std::string later = replaced(job_.trace(0), R"("traceName")",
                                     R"("baseTimeNanoseconds": 90000000000, "traceName")");
  const Job read = read_files({{"a.json", later}, {"b.json", job_.trace(0)}});
  ASSERT_EQ(read.timelines.size(), 1);
  EXPECT_EQ(read.timelines[0].steps.size(), 80);
  EXPECT_EQ(read.timelines[0].collectives.back().step, 79);
  EXPECT_THAT(read.warnings, IsEmpty());
  const Job mixed =
      read_files({{"a.json", replaced(later, "4000,", "77,")}, {"b.json", job_.trace(0)}});
  EXPECT_THAT(mixed.warnings, ElementsAre(HasSubstr("more than one launch")));
}

}  // namespace
}  // namespace shardwise::testing
