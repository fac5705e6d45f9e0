// Runs any of the compiler's passes on MLIR text; or, with --list-ops, prints the op table's names.

#include "compiler/Passes.h"
#include "compiler/ops/OpTable.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"

namespace {

/// Lets a pass answer to the flag that TensorFlow's own tools have for its job.
void registerAlias(llvm::StringRef flag, std::unique_ptr<mlir::Pass> (*create)()) {
  mlir::PassPipelineRegistration<> registration(
      flag, "TensorFlow's name for --" + create()->getArgument().str(),
      [create](mlir::OpPassManager &manager) { manager.addPass(create()); });
}

} // namespace

int main(int argc, char **argv) {
  if (argc == 2 && llvm::StringRef(argv[1]) == "--list-ops") {
    for (const headrace::OpDef &op : headrace::allOps())
      llvm::outs() << op.name << "\n";
    return 0;
  }
  headrace::registerHeadracePasses();
  registerAlias("tfrt-merge-tf-if-ops", headrace::createMergeIfOps);
  registerAlias("tf-mark-ops-for-outside-compilation", headrace::createMarkHostOps);
  registerAlias("tf-tpu-resource-read-for-write", headrace::createReadForWrite);
  mlir::registerCSEPass();
  mlir::registerSymbolDCEPass();
  mlir::DialectRegistry registry;
  headrace::registerDialects(registry);
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "Headrace's passes\n", registry));
}
