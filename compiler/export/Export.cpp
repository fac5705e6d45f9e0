#include "compiler/export/Export.h"

#include "compiler/export/stablehlo/Folder.h"
#include "compiler/export/tensorflow/TensorFlow.h"

namespace headrace {

void exportModel(const Export &work, std::string_view format, const std::filesystem::path &path) {
  if (work.jobs.empty())
    fail(Fault::Input, "the model has no signatures");
  Destination destination(path, work.model);
  if (format == "graphdef")
    return exportGraphDef(work, destination);
  if (format == "savedmodel")
    return exportSavedModel(work, destination);
  if (format == "stablehlo")
    return exportStableHlo(work, destination);
  fail(Fault::Input, "there is no format '{}'; there are graphdef, savedmodel and stablehlo",
       format);
}

} // namespace headrace
