#include "readers/kineto/header.hpp"

#include <simdjson.h>

#include "base/text.hpp"
#include "readers/kineto/json_repair.hpp"
#include "readers/kineto/json_scan.hpp"
#include "readers/kineto/values.hpp"

namespace shardwise::kineto {
namespace {

using Node = simdjson::simdjson_result<simdjson::dom::element>;

/// A string's content, or the JSON of any other value.
std::string text_of(const Node& node) {
  std::string_view text;
  if (node.get(text) == 0) return std::string(text);
  return node.error() != 0 || node.is_null() ? "" : simdjson::minify(node.value_unsafe());
}

std::int64_t integer_of(const Node& node) { return leading_integer(text_of(node)).value_or(-1); }

std::optional<int> count_of(const Node& node, int least) {
  const std::int64_t value = integer_of(node);
  if (value < least || value > kMostRanks) return {};
  return static_cast<int>(value);
}

std::vector<Node> elements_of(const Node& node) {
  std::vector<Node> elements;
  if (simdjson::dom::array array; node.get(array) == 0) {
    for (simdjson::dom::element element : array)
      elements.emplace_back(simdjson::dom::element(element));
  }
  return elements;
}

void read_distributed_info(const Node& info, Header& header) {
  if (info.error() != 0) return;
  header.rank = count_of(info["rank"], 0);
  header.world_size = count_of(info["world_size"], 1);
  header.backend = text_of(info["backend"]);
  header.nccl_version = text_of(info["nccl_version"]);
  if (!leading_integer(header.nccl_version)) header.nccl_version.clear();
  for (const Node& entry : elements_of(info["pg_config"])) {
    ProcessGroup group{.name = text_of(entry["pg_name"]) + text_of(entry["uid"]),
                       .description = text_of(entry["pg_desc"]),
                       .size = count_of(entry["pg_size"], 1).value_or(0)};
    group.ranks = parse_rank_list(text_of(entry["ranks"]), group.size);
    if (group.size == 0) group.size = static_cast<int>(group.ranks.size());
    header.groups.push_back(header.members->keep(std::move(group)));
  }
}

/// False where `json` is not valid.
bool read_keys(const std::string& json, Header& header) {
  simdjson::dom::parser parser;
  const Node root = parser.parse(json);
  if (root.error() != 0) return false;
  read_distributed_info(root["distributedInfo"], header);
  if (std::string host = text_of(root["host_name"]); !host.empty()) header.host = std::move(host);
  header.base_time = std::max(header.base_time, integer_of(root["baseTimeNanoseconds"]));
  if (const std::vector<Node> gpus = elements_of(root["deviceProperties"]); !gpus.empty()) {
    header.visible_gpus = static_cast<int>(gpus.size());
    header.gpu_name = text_of(gpus[0]["name"]);
    header.gpu_memory_bytes = std::max<std::int64_t>(integer_of(gpus[0]["totalGlobalMem"]), 0);
    header.gpu_generation = count_of(gpus[0]["computeMajor"], 0).value_or(0);
  }
  return true;
}

/// Reads the object that `text` starts with, and returns its length.
std::optional<size_t> read_object(const std::string& text, Header& header) {
  const size_t end = container_end(text, 0);
  if (end != std::string::npos && read_keys(text.substr(0, end), header)) return end;
  const std::optional<RepairedJson> repaired = repair_object(text);
  if (!repaired) return {};
  header.damaged |= !read_keys(repaired->json, header);
  return repaired->consumed;
}

}  // namespace

void Header::read_start(std::string_view text) {
  const size_t brace = text.find('{');
  if (brace == std::string_view::npos) return;
  damaged |= !read_object(std::string(text.substr(brace)) + R"("traceEvents": []})", *this);
}

std::optional<std::string_view> Header::read_end(std::string_view text) {
  const std::string opening = R"({"traceEvents": [])";
  const std::optional<size_t> length = read_object(opening + std::string(text), *this);
  if (!length) return {};
  return text.substr(*length - opening.size());
}

}  // namespace shardwise::kineto
