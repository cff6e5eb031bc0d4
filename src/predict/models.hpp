#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "job/model_shape.hpp"
#include "predict/outcome.hpp"

namespace shardwise::predict {

struct Model {
  std::string name;  ///< the catalogue's, or the size
  ModelShape shape;
  double parameters = 0;
  bool is_shape_guessed = false;  ///< only the size is known
};

const std::vector<Model>& known_models();

/// Takes a catalogue name, a hub id, a local folder or a bare size. A word that it does not know
/// to be harmless, as "Instruct" is, makes the name unknown: it may mean another architecture.
Outcome<Model> find_model(std::string_view name);

Model model_of_shape(const ModelShape& shape);
/// A decoder of the usual proportions with exactly this many parameters.
Model model_of_size(double parameters);

/// The count in "1.5B" or "350m", from a million to ten trillion.
std::optional<double> parse_parameter_count(std::string_view text);
/// "1.5B", "350M".
std::string format_parameter_count(double parameters);

/// One block's, with its norms and, where the MLP has no gate, its biases.
double layer_parameters(const ModelShape& shape);
/// The token and position embeddings, and the output layer unless it is tied to them.
double embedding_parameters(const ModelShape& shape);
/// Adapters of this rank on every linear layer of every block.
double lora_parameters(const ModelShape& shape, int rank);

}  // namespace shardwise::predict
