#pragma once

#include <cstdint>

namespace shardwise {

/// A transformer's dimensions, as a Hugging Face config.json gives them.
struct ModelShape {
  int layers = 0;
  int hidden = 0;
  int heads = 0;
  int kv_heads = 0;
  int ffn = 0;
  int vocabulary = 0;
  int head_size = 0;  ///< zero where it is hidden / heads
  bool has_gated_mlp = true;
  bool ties_embeddings = false;
  int learned_positions = 0;
  int attention_window = 0;  ///< tokens, where some layers attend to a sliding window
  int experts = 0;           ///< in a mixture of experts
  bool is_encoder_decoder = false;

  double query_width() const { return head_size > 0 ? 1.0 * head_size * heads : hidden; }
  /// Of the keys, and as much again of the values.
  double key_width() const { return heads > 0 ? query_width() * kv_heads / heads : 0; }

  bool operator==(const ModelShape&) const = default;
};

}  // namespace shardwise
