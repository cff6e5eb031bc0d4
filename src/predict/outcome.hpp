#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <variant>

namespace shardwise::predict {

/// Why the model gives no answer.
struct Refusal {
  enum class Kind : std::uint8_t {
    kMissingFact,
    kUnknownModel,
    kUnknownGpu,
    kNotModelled,  ///< a real way to train, which the model does not cover
    kImpossible,   ///< no job can be laid out like this
  };

  Kind kind;
  /// Starts in lower case and has no full stop. Users' text in it is already safe to show.
  std::string message;
};

/// A value, or the reason that there is none.
template <typename Value>
class Outcome {
 public:
  Outcome(Value value) : content_(std::move(value)) {}
  Outcome(Refusal refusal) : content_(std::move(refusal)) {}

  explicit operator bool() const { return content_.index() == 0; }
  const Value& operator*() const { return std::get<Value>(content_); }
  const Value* operator->() const { return &**this; }
  const Refusal& refusal() const { return std::get<Refusal>(content_); }

 private:
  std::variant<Value, Refusal> content_;
};

}  // namespace shardwise::predict
