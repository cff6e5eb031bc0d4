#pragma once

#include <optional>
#include <string_view>

#include "job/model_shape.hpp"

namespace shardwise {

/// The shape in a Hugging Face config.json; of a multimodal model, its language model's. Nothing
/// where the text is not the config of a transformer with a vocabulary.
std::optional<ModelShape> parse_model_config(std::string_view json_text);

}  // namespace shardwise
