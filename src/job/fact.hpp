#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace shardwise {

/// How far a source is trusted, weakest first.
enum class Strength : std::uint8_t {
  kDefault,     ///< what a framework does when nothing is said
  kConfigured,  ///< a script or a config sets it
  kRecorded,    ///< the run itself printed or traced it
  kFlag,
};

/// Where a statement comes from: a file, or a flag such as "--nodes".
struct Source {
  std::string path;
  Strength strength = Strength::kRecorded;
  std::int64_t line = 0;      ///< from one; zero where no single line says it
  std::string text;           ///< that line
  bool is_uncertain = false;  ///< set under a condition, or from something that we cannot see
};

/// One property of the run, with everything that the inputs state about it.
template <typename Value>
class Fact {
 public:
  struct Statement {
    Value value;
    Source source;
  };

  /// Keeps one statement for each distinct value, from its strongest source.
  void state(Value value, Source source) {
    for (Statement& known : statements_) {
      if (known.value != value) continue;
      if (source.strength > known.source.strength) known.source = std::move(source);
      return;
    }
    statements_.push_back({std::move(value), std::move(source)});
  }

  /// The strongest statement, and of equals the first; null where there is none.
  const Statement* best() const {
    const Statement* found = nullptr;
    for (const Statement& known : statements_) {
      if (found == nullptr || known.source.strength > found->source.strength) found = &known;
    }
    return found;
  }

  std::optional<Value> value() const {
    const Statement* const found = best();
    return found != nullptr ? std::optional(found->value) : std::nullopt;
  }

  /// More than one statement is a contradiction.
  const std::vector<Statement>& statements() const { return statements_; }

 private:
  std::vector<Statement> statements_;
};

}  // namespace shardwise
