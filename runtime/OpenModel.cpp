// libheadrace-runtime has no compiler, so it opens compiled files alone.

#include "runtime/core/Error.h"
#include "runtime/host/UserOp.h"
#include "runtime/model/Model.h"

namespace headrace {

std::shared_ptr<Model> openModel(const std::filesystem::path &path, const Options &options) {
  if (std::filesystem::exists(path) && !isProgramFile(path))
    fail(Fault::Model,
         "'{}' is not a .hrx file, the only kind that libheadrace-runtime opens; make one with "
         "`headrace compile`, or link libheadrace",
         path.string());
  return openProgram(path, options);
}

bool host::isBuiltInOp(std::string_view) { return false; }

} // namespace headrace
