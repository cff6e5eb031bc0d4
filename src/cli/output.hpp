#pragma once

#include <functional>
#include <string>

#include "cli/console.hpp"
#include "report/formats.hpp"

namespace shardwise {

/// The flags that every report has.
struct OutputOptions {
  std::string format = "text";
  std::string html;  ///< a path, "-" for standard output, or empty
  bool details = false;
  bool redacts = false;
};

/// One result in each of its formats.
struct Renderers {
  std::function<std::string(const TextStyle&)> text;
  std::function<std::string(Redactor*)> markdown;
  std::function<std::string()> json;
  std::function<std::string(Redactor*)> html;
};

/// Throws UsageError where `--html` names a file that is no HTML page, as it does when the shell
/// expands "--html *.log".
void check_html_target(const std::string& path);

/// Prints the result, and then writes its page. Throws UsageError where that fails.
void deliver(const Renderers& result, const OutputOptions& options, const Console& console);

}  // namespace shardwise
