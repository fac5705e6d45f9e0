// Runs any of the compiler's passes on MLIR text. With --list-ops it prints the op table's names
// instead, and with --document-ops the page docs/ops.md.

#include "LeftOut.h"
#include "compiler/driver/Compiler.h"
#include "compiler/driver/Pipeline.h"
#include "compiler/frontend/tensorflow/TensorFlowFrontend.h"
#include "compiler/frontend/tensorflow/ops/OpTable.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/JSON.h"

namespace {

void listOps(bool onHost) {
  constexpr size_t width = 100;
  size_t column = 0;
  for (const headrace::OpDef &op : headrace::allOps()) {
    if ((op.tier == headrace::Tier::Host) != onHost)
      continue;
    bool isFirst = column == 0 || column + op.name.size() + 3 > width;
    column = (isFirst ? 0 : column + 1) + op.name.size() + 2;
    llvm::outs() << (isFirst ? "\n`" : " `") << op.name << "`";
  }
  llvm::outs() << "\n";
}

void listLeftOut() {
  llvm::outs() << R"(
## Left out

Every other op of TensorFlow's registry is in one of these families, where `*` and `?` are as in the
shell. An op that is listed above runs even if a pattern fits it. A model that needs another is
refused with the op's name, unless you [register it yourself](embedding.md#ops-of-your-own).

| Family | Ops | Why |
|---|---|---|
)";
  for (const headrace::LeftOutFamily &family : headrace::leftOutFamilies) {
    llvm::outs() << "| " << family.name << " |";
    for (llvm::StringRef pattern : llvm::split(family.patterns, ' '))
      llvm::outs() << " `" << pattern << "`";
    llvm::outs() << " | " << family.reason << " |\n";
  }
}

void documentOps() {
  llvm::outs() << "# Ops\n\n`headrace-opt --document-ops` writes this page from the op table. "
                  "[Numerics](numerics.md) says\nwhere an op differs from TensorFlow's.\n\n"
                  "## Compiled\n\nOn strings and complex128, and the rarer ones on complex64, "
                  "these run on the host too.\n";
  listOps(/*onHost=*/false);
  llvm::outs() << "\n## On the host\n";
  listOps(/*onHost=*/true);
  listLeftOut();
}

/// Null for the kinds that no default has.
llvm::json::Value toJson(const headrace::formats::Attribute &attribute) {
  return std::visit(
      []<typename T>(const T &value) -> llvm::json::Value {
        if constexpr (std::is_same_v<T, headrace::formats::Attribute::List>)
          return llvm::json::Array(llvm::map_range(value, toJson));
        else if constexpr (std::is_same_v<T, headrace::formats::TypeCode>)
          return value.code;
        else if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>)
          return value;
        else
          return nullptr;
      },
      attribute.value);
}

/// What the table assumes of each op, for a test to compare with TensorFlow's registry.
void describeOps() {
  llvm::json::Object ops;
  for (const headrace::OpDef &op : headrace::allOps()) {
    llvm::json::Array results;
    for (const headrace::Port &result : op.results)
      results.push_back(result.name);
    llvm::json::Object defaults;
    for (const headrace::Default &fallback : op.defaults)
      defaults[fallback.name] = toJson(fallback.value);
    ops[op.name] =
        llvm::json::Object{{"results", std::move(results)}, {"defaults", std::move(defaults)}};
  }
  llvm::outs() << llvm::json::Value(std::move(ops)) << "\n";
}

llvm::cl::opt<std::string> modelPath("model", llvm::cl::value_desc("path"),
                                     llvm::cl::desc("The model whose weights the IR names"));
llvm::cl::list<std::string>
    modelOptions("model-option", llvm::cl::value_desc("name=value"),
                 llvm::cl::desc("An option for reading that model, such as tags=serve"));

/// A pass reads a weight only where it needs the value, as for a shape.
headrace::Tensor readWeight(const std::string &name, bool isVariable) {
  static const std::shared_ptr<const headrace::ModelFiles> model = [] {
    headrace::Options options;
    for (llvm::StringRef option : modelOptions)
      options.set(option.split('=').first, option.split('=').second);
    return headrace::openModelFiles(modelPath.getValue(), options);
  }();
  return model->weight(name, isVariable).read();
}

} // namespace

int main(int argc, char **argv) {
  if (argc == 2 && llvm::StringRef(argv[1]) == "--list-ops") {
    for (const headrace::OpDef &op : headrace::allOps())
      llvm::outs() << op.name << "\n";
    return 0;
  }
  if (argc == 2 && llvm::StringRef(argv[1]) == "--document-ops") {
    documentOps();
    return 0;
  }
  if (argc == 2 && llvm::StringRef(argv[1]) == "--describe-ops") {
    describeOps();
    return 0;
  }
  mlir::DialectRegistry registry;
  headrace::registerDialects(registry);
  headrace::registerStages();
  headrace::registerTensorFlowFrontend(registry);
  registry.addExtension(+[](mlir::MLIRContext *, headrace::hr::HrDialect *dialect) {
    if (!modelPath.empty())
      dialect->readWeight = readWeight;
  });
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "Headrace's passes\n", registry));
}
