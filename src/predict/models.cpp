#include "predict/models.hpp"

#include <charconv>
#include <cmath>

#include <fmt/format.h>

#include "base/secrets.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "predict/catalogue_file.hpp"

namespace shardwise::predict {
namespace {

constexpr size_t kFirstModelAlias = 12;

const std::vector<CatalogueRow>& model_rows() {
  static const std::vector<CatalogueRow> rows = catalogue_rows("models");
  return rows;
}

Model model_from(const CatalogueRow& row) {
  const auto count = [&](size_t column) { return static_cast<int>(cell_number(row[column])); };
  Model model = model_of_shape({.layers = count(1),
                                .hidden = count(2),
                                .heads = count(3),
                                .kv_heads = count(4),
                                .ffn = count(6),
                                .vocabulary = count(7),
                                .head_size = count(5),
                                .has_gated_mlp = row[8] == "yes",
                                .ties_embeddings = row[9] == "yes",
                                .learned_positions = count(10),
                                .attention_window = count(11)});
  model.name = row[0];
  return model;
}

/// The last part of a hub id or a path. The hub's cache keeps it in "models--owner--name".
std::string_view base_name(std::string_view path) {
  std::string_view last;
  for (const std::string_view part : split(trim(path), '/')) {
    if (part.starts_with("models--")) return part.substr(part.rfind("--") + 2);
    if (!part.empty()) last = part;
  }
  return last;
}

/// "Meta-Llama-3.1-8B-Instruct" becomes "-llama-3.1-8-b-", however its words were separated.
std::string model_key(std::string_view name) {
  const auto is_numeric = [](char c) { return is_digit(c) || c == '.'; };
  std::string spaced;
  for (const char c : lower_case(name)) {
    if (!spaced.empty() && is_numeric(c) != is_numeric(spaced.back())) spaced += '-';
    spaced += c == '_' || c == ' ' ? '-' : c;
  }
  std::string key = "-";
  for (const std::string_view word : split(spaced, '-')) {
    if (is_any(word, {"", "meta", "instruct", "chat", "hf", "base", "it", "pt", "deduped"})) {
      continue;
    }
    key.append(word) += '-';
  }
  return key;
}

/// By family, or by a size such as "8x7B" or "30B-A3B".
bool names_a_mixture(std::string_view key) {
  const auto precedes_digit = [&](std::string_view part) {
    const size_t at = key.find(part);
    return at != key.npos && at + part.size() < key.size() && is_digit(key[at + part.size()]);
  };
  return contains_any(key, {"mixtral", "moe-", "-llama-4-scout-", "-llama-4-maverick-", "-gpt-oss-",
                            "-dbrx-", "-deepseek-v-2", "-deepseek-v-3", "-kimi-k-2"}) ||
         key == "-deepseek-r-1-" || precedes_digit("-b-a-") || precedes_digit("-8-x-");
}

/// Inputs and outputs of each of a block's linear layers.
std::vector<std::pair<double, double>> linear_layers(const ModelShape& shape) {
  const double hidden = shape.hidden;
  std::vector<std::pair<double, double>> layers = {
      {hidden, shape.query_width()}, {hidden, shape.key_width()}, {hidden, shape.key_width()},
      {shape.query_width(), hidden}, {hidden, shape.ffn},         {shape.ffn, hidden}};
  if (shape.has_gated_mlp) layers.emplace_back(hidden, shape.ffn);
  return layers;
}

}  // namespace

const std::vector<Model>& known_models() {
  static const std::vector<Model> models = [] {
    std::vector<Model> all;
    for (const CatalogueRow& row : model_rows()) all.push_back(model_from(row));
    return all;
  }();
  return models;
}

Outcome<Model> find_model(std::string_view name) {
  if (const std::optional<double> size = parse_parameter_count(name)) return model_of_size(*size);
  const std::string key = model_key(base_name(name));
  const auto matches = [&](std::string_view known) { return model_key(known) == key; };
  std::vector<std::string_view> names;
  for (const CatalogueRow& row : model_rows()) {
    if (matches(row[0]) || std::any_of(row.begin() + kFirstModelAlias, row.end(), matches)) {
      return model_from(row);
    }
    names.push_back(row[0]);
  }
  if (names_a_mixture(key)) {
    return Refusal{
        Refusal::Kind::kNotModelled,
        fmt::format("{} is a mixture of experts, which is not modelled", quoted_name(name))};
  }
  return Refusal{Refusal::Kind::kUnknownModel,
                 fmt::format("the model {} is not known; the nearest names are {}; --model also "
                             "takes a config.json, or a size such as 7B",
                             quoted_name(name), nearest_names(base_name(name), names))};
}

Model model_of_shape(const ModelShape& shape) {
  const double parameters = shape.layers * layer_parameters(shape) + embedding_parameters(shape);
  return {format_parameter_count(parameters) + " model", shape, parameters};
}

Model model_of_size(double parameters) {
  // A block has about 12 hidden^2 parameters, and published decoders about a layer for each head.
  constexpr int kHeadSize = 128;
  constexpr double kVocabulary = 32'000;
  const int heads =
      std::max(1, static_cast<int>(std::cbrt(parameters / (12.0 * kHeadSize * kHeadSize))));
  const int hidden = heads * kHeadSize;
  ModelShape shape{.hidden = hidden,
                   .heads = heads,
                   .kv_heads = heads,
                   .ffn = hidden * 8 / 3,
                   .vocabulary = static_cast<int>(std::min(kVocabulary, parameters / 8 / hidden))};
  const double in_layers = parameters - embedding_parameters(shape);
  shape.layers = std::max(1, static_cast<int>(std::lround(in_layers / layer_parameters(shape))));
  return {format_parameter_count(parameters) + " model", shape, parameters, true};
}

std::optional<double> parse_parameter_count(std::string_view text) {
  text = trim(text);
  double value = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const std::string unit = lower_case(trim(text.substr(static_cast<size_t>(rest - text.data()))));
  if (error != std::errc() || !is_any(unit, {"m", "b", "t"})) return {};
  value *= unit == "m" ? 1e6 : (unit == "b" ? 1e9 : 1e12);
  return value >= 1e6 && value <= 1e13 ? std::optional(value) : std::nullopt;
}

std::string format_parameter_count(double parameters) {
  return parameters >= 999.5e6 ? format_number(parameters / 1e9) + "B"
                               : format_number(parameters / 1e6) + "M";
}

double layer_parameters(const ModelShape& shape) {
  const double bias = shape.has_gated_mlp ? 0 : 1;
  double total = 2 * (1 + bias) * shape.hidden;
  for (const auto& [inputs, outputs] : linear_layers(shape)) total += (inputs + bias) * outputs;
  return total;
}

double embedding_parameters(const ModelShape& shape) {
  const double rows = (shape.ties_embeddings ? 1.0 : 2.0) * shape.vocabulary;
  return (rows + shape.learned_positions) * shape.hidden;
}

double lora_parameters(const ModelShape& shape, int rank) {
  double widths = 0;
  for (const auto& [inputs, outputs] : linear_layers(shape)) widths += inputs + outputs;
  return widths * rank * shape.layers;
}

}  // namespace shardwise::predict
