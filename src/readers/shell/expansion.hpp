#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "readers/shell/variables.hpp"

namespace shardwise {

/// Expands words as the shell would, except that it runs no command and opens no file.
class Expander {
 public:
  /// `assign_default` carries out ${NAME:=value}.
  Expander(const ShellVariables& variables,
           std::function<void(const std::string&, const Field&)> assign_default)
      : variables_(variables), assign_default_(std::move(assign_default)) {}

  /// As a command's argument: split where an unquoted value holds spaces.
  std::vector<Field> fields(std::string_view word) const;
  /// As the right side of an assignment.
  Field joined(std::string_view word, int depth = 0) const;
  std::optional<std::int64_t> arithmetic(std::string_view expression, int depth = 0) const;

 private:
  class Output;

  void expand(std::string_view word, Output& out, int depth) const;
  /// Returns how much of `text`, which starts with a dollar sign, it used.
  size_t substitute(std::string_view text, bool is_quoted, Output& out, int depth) const;
  Field parameter(std::string_view inside, int depth) const;
  Field value_of(std::string_view name) const;
  Field command_output(std::string_view command, int depth) const;

  const ShellVariables& variables_;
  std::function<void(const std::string&, const Field&)> assign_default_;
};

}  // namespace shardwise
