#include "compiler/Workspace.h"

#include "compiler/codegen/native/Native.h"
#include "compiler/import/Weights.h"

namespace headrace {

Workspace::Workspace(const formats::SourceModel &model, unsigned threads)
    : pool(llvm::hardware_concurrency(threads)), context(MLIRContext::Threading::DISABLED) {
  DialectRegistry registry;
  registerDialects(registry);
  registerTranslations(registry);
  context.appendDialectRegistry(registry);
  if (threads > 1)
    context.setThreadPool(pool);
  context.loadAllAvailableDialects();
  context.printOpOnDiagnostic(false);
  context.getLoadedDialect<hr::HrDialect>()->readWeight = [&model](const std::string &name) {
    return readWeight(model, name);
  };
}

} // namespace headrace
