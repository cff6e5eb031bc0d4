#pragma once

#include <span>
#include <string>
#include <string_view>

#include <CLI/CLI.hpp>

#include "cli/console.hpp"

namespace shardwise {

/// What the scripts in shells/ call, with the words typed so far. It is not listed in the help.
inline constexpr std::string_view kCompleteCommand = "__complete";

/// One line for each word that could stand in place of the last of `words`. With none, the shell
/// completes a file's name.
int print_candidates(const CLI::App& app, std::span<const std::string> words,
                     const Console& console);

int print_completion_script(std::string_view shell, const Console& console);

}  // namespace shardwise
