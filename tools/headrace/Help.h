#pragma once

#include <string>

namespace headrace::cli {

/// The end of a command's help, or of the program's for the name "headrace".
std::string examplesOf(const std::string &command);

} // namespace headrace::cli
