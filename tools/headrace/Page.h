#pragma once

#include "Report.h"

namespace headrace::cli {

/// A web page that draws a report of `explain`, and needs no other file.
std::string pageOf(const std::string &model, const Report &report);

} // namespace headrace::cli
