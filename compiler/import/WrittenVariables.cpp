#include "compiler/import/WrittenVariables.h"

#include "compiler/Pipeline.h"
#include "compiler/Workspace.h"
#include "compiler/graph/flatten/Variables.h"
#include "compiler/import/Import.h"
#include "compiler/ops/OpTable.h"

namespace headrace {

std::set<std::string> findWrittenVariables(const formats::SourceModel &model,
                                           const Signature &signature, const PrunedGraph &pruned) {
  // Most signatures have no op that could, and need not be imported to see that.
  bool mayWrite = false;
  pruned.forEachNode([&](const formats::Node &node) {
    const OpDef *definition = findOp(node.op);
    mayWrite |= definition && definition->updatedCount() > 0;
  });
  std::set<std::string> written;
  if (!mayWrite || model.variables.empty())
    return written;

  // A default may read or write variables as well, and then runs if its input is left out.
  SmallVector<bool> fed = llvm::map_to_vector(
      signature.inputs, [](const TensorSpec &input) { return !input.hasDefault; });
  Workspace workspace(model, /*threads=*/1);
  OwningOpRef<ModuleOp> module = importSignature(model, signature, fed, {}, workspace.context);
  PassRunner(*module, "").run(flatteningPasses());
  // One that is only assigned its own value has no write left, and is not frozen either.
  auto usesState = [](Operation *user) { return isRead(user) || isAssignment(user); };
  module->walk([&](Operation *op) {
    if (isHandle(op) && op->hasAttr(savedTypeAttr) && llvm::any_of(op->getUsers(), usesState))
      written.insert(op->getAttrOfType<StringAttr>(variableAttr).str());
  });
  return written;
}

} // namespace headrace
