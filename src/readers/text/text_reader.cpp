#include "readers/text/text_reader.hpp"

#include <array>
#include <bit>

#include "base/error.hpp"
#include "readers/text/keyword_index.hpp"
#include "readers/text/line_reader.hpp"
#include "readers/text/line_splitter.hpp"

namespace shardwise {
namespace {

/// Scripts and configs are looked for in this much of a text's other lines.
constexpr size_t kMostKeptBytes = size_t{2} << 20;

class TextReader {
 public:
  TextReader(TextFacts& facts, bool reads_all) : facts_(facts), reads_all_(reads_all) {
    // The framework's reader comes before the timers', which start over when it says so.
    constexpr std::array kMakers{make_nccl_log_reader,       make_framework_log_reader,
                                 make_step_timer_reader,     make_progress_bar_reader,
                                 make_profiler_table_reader, make_benchmark_reader,
                                 make_rdma_port_reader,      make_pci_reader,
                                 make_gpu_listing_reader,    make_host_listing_reader,
                                 make_package_reader,        make_file_listing_reader};
    static_assert(kMakers.size() <= 32, "each reader has one bit of a mask");
    for (const auto make : kMakers) {
      const std::uint32_t mask = 1U << readers_.size();
      for (const std::string_view keyword : readers_.emplace_back(make(facts))->keywords()) {
        index_.add(keyword, mask);
      }
    }
  }

  const KeywordIndex& index() const { return index_; }

  bool read(const Line& line) {
    bool is_claimed = false;
    for (std::uint32_t wanted = line.keywords | attentive_; wanted != 0; wanted &= wanted - 1) {
      const int number = std::countr_zero(wanted);
      LineReader& reader = *readers_[static_cast<size_t>(number)];
      is_claimed |= reader.read(line);
      attentive_ = (attentive_ & ~(1U << number)) | (reader.wants_every_line() ? 1U << number : 0);
    }
    has_claimed_ |= is_claimed;
    if (kept_bytes_ >= kMostKeptBytes) return reads_all_ || has_claimed_;
    if (!is_claimed) {
      kept_bytes_ += line.raw.size() + sizeof(KeptLine);
      facts_.lines.push_back(
          {line.number, std::string(line.raw), line.raw.size() - line.body.size()});
    }
    return true;
  }

  void finish() {
    for (const LineReaderPointer& reader : readers_) reader->finish();
    facts_.is_log |= kept_bytes_ >= kMostKeptBytes;
    // NCCL's lines from before a restart are another launch's, if the last one trained without any.
    LoggedRun& run = facts_.run;
    if (run.restart_line > run.nccl.last_line && run.timings.shows_training()) run.nccl = {};
  }

 private:
  TextFacts& facts_;
  bool reads_all_;
  std::vector<LineReaderPointer> readers_;
  KeywordIndex index_;
  std::uint32_t attentive_ = 0;
  size_t kept_bytes_ = 0;
  bool has_claimed_ = false;
};

}  // namespace

TextFacts read_text(const std::string& path, ByteSource& source, bool reads_all, int threads,
                    std::string& failure) {
  TextFacts facts{.path = path};
  TextReader reader(facts, reads_all);
  try {
    for_each_line(path, source, reader.index(), threads,
                  [&](const Line& line) { return reader.read(line); });
  } catch (const InputError& error) {
    failure = error.what();
  }
  reader.finish();
  return facts;
}

}  // namespace shardwise
