#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "readers/shell/expansion.hpp"
#include "readers/shell/lexer.hpp"
#include "readers/shell/truth.hpp"

namespace shardwise {

/// What the walk over a script's tokens asks of the shell. `runs` says whether that point is
/// reached.
class ShellActions {
 public:
  virtual ~ShellActions() = default;

  struct Result {
    Truth succeeds = Truth::kMaybe;
    bool exits = false;
  };
  virtual Result run_command(std::span<const ShellToken> tokens, Truth runs) = 0;
  virtual void run_subshell(const std::function<void()>& body) = 0;
  virtual void define_function(const std::string& name, std::span<const ShellToken> body) = 0;
  /// Gives a loop's variable its last value.
  virtual void start_loop(const ShellToken& name, std::span<const ShellToken> values,
                          Truth runs) = 0;
  virtual Field expand(const ShellToken& word) = 0;
};

/// Follows lists, conditions, cases and functions. A loop's body is walked once. Broken syntax
/// never stops the walk.
void walk_script(std::span<const ShellToken> tokens, Truth runs, ShellActions& actions);

}  // namespace shardwise
