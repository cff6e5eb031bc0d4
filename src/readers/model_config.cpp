#include "readers/model_config.hpp"

#include <simdjson.h>

#include "base/text.hpp"

namespace shardwise {
namespace {

/// One JSON object, whose keys each family of models spells in its own way.
class ConfigObject {
 public:
  explicit ConfigObject(simdjson::dom::element object) : object_(object) {}

  /// The first of `keys` that holds a plausible dimension.
  int count(std::initializer_list<std::string_view> keys, int otherwise = 0) const {
    for (const std::string_view key : keys) {
      std::int64_t value = 0;
      if (!object_[key].get(value) && value > 0 && value <= 10'000'000) {
        return static_cast<int>(value);
      }
    }
    return otherwise;
  }

  bool flag(std::string_view key, bool otherwise) const {
    bool value = false;
    return object_[key].get(value) ? otherwise : value;
  }

  std::string_view word(std::initializer_list<std::string_view> keys) const {
    for (const std::string_view key : keys) {
      if (std::string_view value; !object_[key].get(value)) return value;
    }
    return {};
  }

  std::optional<ConfigObject> child(std::string_view key) const {
    simdjson::dom::element value;
    if (object_[key].get(value) || !value.is_object()) return {};
    return ConfigObject(value);
  }

 private:
  simdjson::dom::element object_;
};

/// No key says so: the family and the activation do.
bool has_gated_mlp(const ConfigObject& config, std::string_view type) {
  if (contains(type, "gemma") || type == "llama") return true;
  if (is_any(type, {"gpt2", "gpt_neo", "gpt_neox", "gptj", "gpt_bigcode", "opt", "bloom", "falcon",
                    "mpt", "phi", "starcoder2", "bert", "roberta"})) {
    return false;
  }
  return is_any(config.word({"hidden_act", "hidden_activation", "activation_function"}),
                {"", "silu", "swish", "swiglu", "geglu"});
}

/// A config leaves the key out where it has its family's default.
bool ties_by_default(std::string_view type) {
  return contains(type, "gemma") ||
         is_any(type, {"gpt2", "gpt_neo", "gpt_bigcode", "opt", "bloom", "falcon", "mpt",
                       "starcoder2", "cohere", "bert", "roberta"});
}

int key_value_heads(const ConfigObject& config, int heads) {
  if (config.flag("multi_query", false) && !config.flag("new_decoder_architecture", false))
    return 1;
  return config.count({"num_key_value_heads", "num_kv_heads", "n_head_kv"}, heads);
}

ModelShape shape_in(const ConfigObject& config, const ConfigObject& outer) {
  const std::string_view type = config.word({"model_type"});
  ModelShape shape{
      .layers = config.count({"num_hidden_layers", "n_layer", "n_layers", "num_layers"}),
      .hidden = config.count({"hidden_size", "n_embd", "n_embed", "d_model"}),
      .heads = config.count(
          {"num_attention_heads", "n_head", "n_heads", "num_heads", "encoder_attention_heads"}),
      .vocabulary = config.count({"vocab_size", "padded_vocab_size"}, outer.count({"vocab_size"})),
      .has_gated_mlp = has_gated_mlp(config, type)};
  shape.kv_heads = key_value_heads(config, shape.heads);
  shape.ffn = config.count({"intermediate_size", "n_inner", "ffn_dim", "ffn_hidden_size", "d_ff"},
                           shape.has_gated_mlp ? 0 : 4 * shape.hidden);
  shape.head_size = config.count({"head_dim"}, shape.heads > 0 ? shape.hidden / shape.heads : 0);
  shape.ties_embeddings =
      config.flag("tie_word_embeddings", outer.flag("tie_word_embeddings", ties_by_default(type)));
  if (is_any(type, {"gpt2", "gpt_neo", "gpt_bigcode", "opt", "bert", "roberta"})) {
    shape.learned_positions = config.count({"n_positions", "max_position_embeddings"});
  }
  if (config.flag("use_sliding_window", true)) {
    shape.attention_window = config.count({"sliding_window"});
  }
  shape.experts =
      config.child("ffn_config")
          .value_or(config)
          .count({"num_local_experts", "num_experts", "n_routed_experts", "moe_num_experts"});
  shape.is_encoder_decoder = outer.flag("is_encoder_decoder", false);
  return shape;
}

}  // namespace

std::optional<ModelShape> parse_model_config(std::string_view json_text) {
  simdjson::dom::parser parser;
  simdjson::dom::element root;
  const simdjson::padded_string padded(json_text);
  if (parser.parse(padded).get(root) || !root.is_object()) return {};
  const ConfigObject outer(root);
  if (outer.word({"model_type"}).empty() && !root["architectures"].is_array()) return {};
  const ModelShape shape = shape_in(outer.child("text_config").value_or(outer), outer);
  if (std::min({shape.layers, shape.hidden, shape.heads, shape.vocabulary}) == 0) return {};
  // These are worth returning without an MLP's width, so that they can be refused by name.
  const bool is_not_modelled = shape.experts > 1 || shape.is_encoder_decoder;
  return shape.ffn > 0 || is_not_modelled ? std::optional(shape) : std::nullopt;
}

}  // namespace shardwise
