#include "base/decoders.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <new>
#include <vector>

#include <fmt/format.h>
#include <iconv.h>
#include <isa-l/igzip_lib.h>
#include <zstd.h>

#include "base/error.hpp"
#include "base/saved_page.hpp"
#include "base/text.hpp"

namespace shardwise {
namespace {

constexpr std::string_view kGzipMagic = "\x1f\x8b";
constexpr std::string_view kZstdMagic = "\x28\xb5\x2f\xfd";
constexpr std::string_view kZstdSkippableMagic = "\x2a\x4d\x18";  // after one byte; pzstd starts so

/// Feeds a streaming decoder, and holds its error back until the output before it is delivered.
class Decoder : public ByteSource {
 public:
  Decoder(ByteSource& inner, std::string_view format) : inner_(inner), format_(format) {}
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  size_t read(std::span<char> buffer) final {
    while (failure_.empty()) {
      const size_t before = input_.size();
      const size_t produced = decode(input_, buffer);
      if (produced > 0) return produced;
      if (!failure_.empty() || input_.size() < before || refill()) continue;
      if (at_clean_end(input_)) return 0;
      failure_ = fmt::format("the {} stream is cut short", format_);
    }
    throw InputError(failure_);
  }

 protected:
  /// Consumes the front of `input` and returns the bytes written to `output`.
  virtual size_t decode(std::span<char>& input, std::span<char> output) = 0;
  virtual bool at_clean_end(std::span<const char> unread) const = 0;
  void fail(std::string_view why) {
    failure_ = fmt::format("the {} stream is damaged ({})", format_, why);
  }

 private:
  bool refill() {
    const size_t kept = input_.size();
    std::copy(input_.begin(), input_.end(), storage_.begin());
    const size_t got = inner_.read(std::span<char>(storage_).subspan(kept));
    input_ = {storage_.data(), kept + got};
    return got > 0;
  }

  ByteSource& inner_;
  std::string_view format_;
  std::vector<char> storage_ = std::vector<char>(size_t{64} << 10);
  std::span<char> input_;
  std::string failure_;
};

class GzipDecoder final : public Decoder {
 public:
  explicit GzipDecoder(ByteSource& inner) : Decoder(inner, "gzip") { start_member(); }

 private:
  void start_member() {
    isal_inflate_init(&state_);
    state_.crc_flag = ISAL_GZIP;
  }

  size_t decode(std::span<char>& input, std::span<char> output) override {
    if (state_.block_state == ISAL_BLOCK_FINISH) {
      if (input.size() < kGzipMagic.size()) return 0;
      // gzip itself ignores padding after the last member.
      if (!std::string_view(input.data(), input.size()).starts_with(kGzipMagic)) {
        input = {};
        return 0;
      }
      start_member();
    }
    state_.next_in = reinterpret_cast<uint8_t*>(input.data());
    state_.avail_in = static_cast<uint32_t>(input.size());
    state_.next_out = reinterpret_cast<uint8_t*>(output.data());
    state_.avail_out = static_cast<uint32_t>(output.size());
    const int status = isal_inflate(&state_);
    if (status < 0) fail(status == ISAL_INCORRECT_CHECKSUM ? "wrong checksum" : "invalid data");
    input = input.last(state_.avail_in);
    return output.size() - std::min<size_t>(state_.avail_out, output.size());
  }

  bool at_clean_end(std::span<const char> /*unread*/) const override {
    return state_.block_state == ISAL_BLOCK_FINISH;
  }

  inflate_state state_{};
};

class ZstdDecoder final : public Decoder {
 public:
  explicit ZstdDecoder(ByteSource& inner) : Decoder(inner, "zstd") {
    if (!context_) throw std::bad_alloc();
  }

 private:
  size_t decode(std::span<char>& input, std::span<char> output) override {
    if (input.empty() && frame_complete_) return 0;
    ZSTD_inBuffer from{input.data(), input.size(), 0};
    ZSTD_outBuffer to{output.data(), output.size(), 0};
    const size_t status = ZSTD_decompressStream(context_.get(), &to, &from);
    if (ZSTD_isError(status) != 0) fail(ZSTD_getErrorName(status));
    frame_complete_ = status == 0;
    input = input.subspan(from.pos);
    return to.pos;
  }

  bool at_clean_end(std::span<const char> /*unread*/) const override { return frame_complete_; }

  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  bool frame_complete_ = false;
};

class Utf16Decoder final : public Decoder {
 public:
  Utf16Decoder(ByteSource& inner, const char* encoding)
      : Decoder(inner, "UTF-16"), converter_(iconv_open("UTF-8", encoding)) {
    if (reinterpret_cast<std::intptr_t>(converter_) == -1) {
      throw InputError("it is UTF-16, which this system cannot convert");
    }
  }
  Utf16Decoder(const Utf16Decoder&) = delete;
  Utf16Decoder& operator=(const Utf16Decoder&) = delete;
  ~Utf16Decoder() override { iconv_close(converter_); }

 private:
  // Goes through `converted_`, because `output` may be too small for one whole character.
  size_t decode(std::span<char>& input, std::span<char> output) override {
    if (delivered_ == converted_.size() && !input.empty()) {
      converted_.resize(2 * input.size());
      char* from = input.data();
      char* to = converted_.data();
      size_t unread = input.size();
      size_t room = converted_.size();
      if (iconv(converter_, &from, &unread, &to, &room) == SIZE_MAX && errno == EILSEQ) {
        unread -= 2;  // half a surrogate pair
      }
      input = input.last(unread);
      converted_.resize(converted_.size() - room);
      delivered_ = 0;
    }
    const size_t size = converted_.copy(output.data(), output.size(), delivered_);
    delivered_ += size;
    return size;
  }

  bool at_clean_end(std::span<const char> unread) const override { return unread.empty(); }

  iconv_t converter_;
  std::string converted_;
  size_t delivered_ = 0;
};

constexpr size_t kSampleSize = 64;

/// The byte order of ASCII text in UTF-16 that has lost its mark, as the tail of a file has.
const char* unmarked_utf16(std::string_view head) {
  for (const size_t zero_at : {0, 1}) {
    bool fits = head.size() >= 16;
    for (size_t i = 0; i < head.size(); ++i)
      fits &=
          i % 2 == zero_at ? head[i] == 0 : is_space(head[i]) || (head[i] >= ' ' && head[i] <= '~');
    if (fits) return zero_at == 0 ? "UTF-16BE" : "UTF-16LE";
  }
  return nullptr;
}

}  // namespace

std::unique_ptr<ByteSource> open_decoder(PeekableSource& source) {
  const std::string_view head = source.peek(4);
  if (head.starts_with(kGzipMagic)) return std::make_unique<GzipDecoder>(source);
  if (head == kZstdMagic || (head.size() == 4 && head.ends_with(kZstdSkippableMagic))) {
    return std::make_unique<ZstdDecoder>(source);
  }
  if (head.starts_with("\xff\xfe") || head.starts_with("\xfe\xff")) {
    return std::make_unique<Utf16Decoder>(source, "UTF-16");
  }
  if (const char* const encoding = unmarked_utf16(source.peek(kSampleSize)))
    return std::make_unique<Utf16Decoder>(source, encoding);
  return open_saved_page(source);
}

}  // namespace shardwise
