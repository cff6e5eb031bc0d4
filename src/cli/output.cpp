#include "cli/output.hpp"

#include <filesystem>
#include <fstream>

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/output_file.hpp"
#include "base/text.hpp"
#include "report/redaction.hpp"

namespace shardwise {

void check_html_target(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored))
    throw UsageError(fmt::format("--html: {} is a folder; name the file to write", path));
  if (!std::filesystem::is_regular_file(path, ignored) || path.ends_with(".html") ||
      path.starts_with("/dev/"))
    return;
  std::string head(15, '\0');
  std::ifstream file(path, std::ios::binary);
  if (file.read(head.data(), std::ssize(head)).gcount() > 0 &&
      lower_case(head) != "<!doctype html>")
    throw UsageError(
        fmt::format("--html: {} exists and is no HTML page, so it is not overwritten", path));
}

void deliver(const Renderers& result, const OutputOptions& options, const Console& console) {
  Redactor* const redactor = console.redactor;
  // A host may first be recognisable late in the report. The JSON holds all of its text.
  if (redactor != nullptr) redacted_json(result.json(), redactor);
  if (options.html == "-") {
    console.out << result.html(redactor);
    return;
  }
  if (options.format == "json") {
    console.out << redacted_json(result.json(), redactor);
  } else if (options.format == "markdown") {
    console.out << result.markdown(redactor);
  } else {
    console.out << result.text({console.colour, options.details, console.width, redactor});
  }
  if (!options.html.empty()) write_whole_file(options.html, result.html(redactor));
}

}  // namespace shardwise
