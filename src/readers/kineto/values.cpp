#include "readers/kineto/values.hpp"

#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>

#include "base/text.hpp"
#include "job/timeline.hpp"
#include "readers/kineto/json_scan.hpp"

namespace shardwise::kineto {
namespace {

constexpr Nanos kLatestMicrosecond = 4'000'000'000'000'000;  // the year 2096

std::optional<Nanos> parse_with_exponent(std::string_view text) {
  long double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return {};
  if (!(std::abs(value) < kLatestMicrosecond)) return {};
  return std::llround(value * 1000);
}

/// The number that the first eight characters spell, if all are digits. Neighbouring digits are
/// combined within one word, into pairs, then fours, then all eight.
std::optional<Nanos> eight_digits(std::string_view text) {
  if (text.size() < 8 || std::endian::native != std::endian::little) return {};
  constexpr std::uint64_t kEachByte = 0x0101010101010101;
  std::uint64_t word = 0;
  std::memcpy(&word, text.data(), sizeof word);
  word ^= kEachByte * '0';
  if (((word | (word + kEachByte * 6)) & (kEachByte * 0xF0)) != 0) return {};
  word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF;
  word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF;
  return static_cast<Nanos>((word * 10'000 + (word >> 32)) & 0xFFFFFFFF);
}

/// The text of entry number `index` of an array of arrays.
std::string_view nested_array(std::string_view array, size_t index) {
  for (size_t start = array.find('[', 1); start != std::string_view::npos; --index) {
    const size_t end = container_end(array, start);
    if (index == 0) return array.substr(start, end - start);
    start = array.find('[', end);
  }
  return {};
}

std::vector<std::int64_t> integers_in(std::string_view text) {
  std::vector<std::int64_t> numbers;
  for (size_t i = 0; i < text.size(); ++i) {
    if (is_digit(text[i]) && (i == 0 || !is_digit(text[i - 1]))) {
      numbers.push_back(leading_integer(text.substr(i)).value_or(0));
    }
  }
  return numbers;
}

}  // namespace

std::optional<Nanos> parse_microseconds(std::string_view text) {
  const bool negative = text.starts_with('-');
  const size_t first = negative ? 1 : 0;
  size_t i = first;
  Nanos time = 0;
  if (const std::optional<Nanos> leading = eight_digits(text.substr(first))) {
    time = *leading;
    i += 8;
  }
  for (; i < text.size() && is_digit(text[i]); ++i) {
    time = time * 10 + (text[i] - '0');
    if (time >= kLatestMicrosecond) return {};
  }
  if (i == first) return {};
  time *= kMicrosecond;
  if (i < text.size() && text[i] == '.') {
    const size_t point = i;
    Nanos weight = 100;
    for (++i; i < text.size() && is_digit(text[i]); ++i, weight /= 10) {
      time += weight * (text[i] - '0');
      if (i == point + 4 && text[i] >= '5') ++time;
    }
  }
  if (i < text.size()) return parse_with_exponent(text);
  return negative ? -time : time;
}

std::int64_t input_elements(std::string_view dims, size_t index) {
  constexpr double kMostElements = 1e15;
  double total = 0;
  for (const std::string_view shape : split(nested_array(dims, index), ']')) {
    const std::vector<std::int64_t> sizes = integers_in(shape);
    double product = sizes.empty() ? 0 : 1;
    for (const std::int64_t size : sizes) product *= static_cast<double>(size);
    total += product;
  }
  return total < kMostElements ? static_cast<std::int64_t>(total) : 0;
}

Dtype first_input_type(std::string_view types) {
  for (size_t open = types.find('"'); open != std::string_view::npos;) {
    const size_t close = types.find('"', open + 1);
    if (close == std::string_view::npos) break;
    const Dtype dtype = parse_dtype(types.substr(open + 1, close - open - 1));
    if (dtype != Dtype::kUnknown) return dtype;
    open = types.find('"', close + 1);
  }
  return Dtype::kUnknown;
}

bool has_attention_shape(std::string_view dims) {
  constexpr std::int64_t kShortestSequence = 256;
  const std::vector<std::int64_t> shape = integers_in(nested_array(dims, 0));
  return shape.size() >= 3 && shape.back() >= kShortestSequence &&
         shape.back() == shape[shape.size() - 2];
}

std::vector<int> strided_ranks(int first, int stride, int size) {
  const std::int64_t last = first + std::int64_t{stride} * (size - std::int64_t{1});
  if (first < 0 || stride < 1 || last >= kMostRanks) return {};
  std::vector<int> ranks;
  for (std::int64_t rank = first; rank <= last; rank += stride) {
    ranks.push_back(static_cast<int>(rank));
  }
  return ranks;
}

std::vector<int> parse_rank_list(std::string_view text, int size) {
  const size_t cut = text.find("...");
  std::vector<int> ranks;
  for (const std::int64_t rank : integers_in(text.substr(0, cut))) {
    if (rank >= kMostRanks) return {};
    ranks.push_back(static_cast<int>(rank));
  }
  if (cut == std::string_view::npos) {
    std::sort(ranks.begin(), ranks.end());
    ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
    return ranks;
  }
  if (ranks.size() < 2) return {};
  std::vector<int> whole = strided_ranks(ranks[0], ranks[1] - ranks[0], size);
  const std::vector<std::int64_t> last = integers_in(text.substr(cut));
  const bool fits = whole.size() >= ranks.size() &&
                    std::equal(ranks.begin(), ranks.end(), whole.begin()) &&
                    (last.empty() || last.back() == whole.back());
  return fits ? whole : std::vector<int>{};
}

}  // namespace shardwise::kineto
