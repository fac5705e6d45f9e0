#pragma once

#include "Commands.h"

#include <CLI/CLI.hpp>

namespace headrace::cli {

/// Adds every command and its flags. Parsing then fills in `flags`, and runs the command.
void declareCommands(CLI::App &app, Flags &flags);

} // namespace headrace::cli
