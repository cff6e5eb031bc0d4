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

  bool operator==(const ModelShape&) const = default;
};

}  // namespace shardwise
