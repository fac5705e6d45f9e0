#include "compiler/export/Export.h"

#include "compiler/export/Destination.h"

namespace headrace {

void exportModel(const Export &work, std::string_view format, const std::filesystem::path &path) {
  if (work.jobs.empty())
    fail(Fault::Input, "the model has no signatures");
  Destination destination(path, work.model);
  fail(Fault::Input, "there is no format '{}'", format);
}

} // namespace headrace
