// Runs any of the compiler's passes on MLIR text; or, with --list-ops, prints the op table's names.

#include "compiler/Passes.h"
#include "compiler/ops/OpTable.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"

int main(int argc, char **argv) {
  if (argc == 2 && llvm::StringRef(argv[1]) == "--list-ops") {
    for (const headrace::OpDef &op : headrace::allOps())
      llvm::outs() << op.name << "\n";
    return 0;
  }
  headrace::registerHeadracePasses();
  mlir::registerCSEPass();
  mlir::registerSymbolDCEPass();
  mlir::DialectRegistry registry;
  headrace::registerDialects(registry);
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "Headrace's passes\n", registry));
}
