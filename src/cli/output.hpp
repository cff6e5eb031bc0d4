#pragma once

#include <functional>
#include <string>
#include <vector>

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

/// Throws UsageError where `--html` would destroy a file, as it does when the shell expands
/// "--html *.log". Standard output under another name becomes "-".
void settle_html_target(std::string& path, const std::vector<std::string>& inputs);

/// Prints the result, and then writes its page. Throws UsageError where that fails.
void deliver(const Renderers& result, const OutputOptions& options, const Console& console);

}  // namespace shardwise
