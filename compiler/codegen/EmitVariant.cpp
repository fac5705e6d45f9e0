#include "compiler/codegen/EmitVariant.h"

#include "compiler/codegen/Nest.h"
#include "compiler/codegen/buffers/Buffers.h"
#include "compiler/dialect/Types.h"
#include "runtime/core/Hash.h"

#include <fmt/ranges.h>

namespace headrace {
namespace {

template <typename Table>
int32_t append(std::vector<std::unique_ptr<Table>> &tables, Table table) {
  tables.push_back(std::make_unique<Table>(std::move(table)));
  return static_cast<int32_t>(tables.size() - 1);
}

/// Computes each distinct step once.
class SizeEmitter {
public:
  explicit SizeEmitter(std::vector<format::SizeStep> &steps) : steps(steps) {}

  int32_t operator()(const Size &size) {
    return static_cast<int32_t>(size.emit({
        [&](int64_t number) { return step(format::SizeOp::Number, number, 0); },
        [&](const Size::Symbol &symbol) {
          return step(format::SizeOp::Input, cast<BlockArgument>(symbol.value).getArgNumber(),
                      symbol.axis);
        },
        [&](format::SizeOp op, int64_t a, int64_t b, bool) { return step(op, a, b); },
    }));
  }

  std::vector<int32_t> all(ArrayRef<Size> sizes) {
    std::vector<int32_t> registers;
    for (const Size &size : sizes)
      registers.push_back((*this)(size));
    return registers;
  }

private:
  int64_t step(format::SizeOp op, int64_t a, int64_t b) {
    auto [place, isNew] = known.try_emplace({op, a, b}, steps.size());
    if (isNew)
      steps.emplace_back(op, a, b);
    return place->second;
  }

  std::vector<format::SizeStep> &steps;
  std::map<std::tuple<format::SizeOp, int64_t, int64_t>, int64_t> known;
};

/// Adds an op that needs no input to the constants, after its operands. Equal ones are one.
class ConstantEmitter {
public:
  explicit ConstantEmitter(format::VariantT &variant) : constants(variant.constants) {}

  int32_t indexOf(Value tensor) const { return indices.at(tensor); }

  void add(Operation *op) {
    Value result = op->getResult(0);
    format::ConstantT constant{.dtype = static_cast<uint8_t>(dtypeOf(result)),
                               .shape = cast<ShapedType>(result.getType()).getShape().vec()};
    std::string identity = fmt::format("{} {} ", constant.dtype, constant.shape);
    if (auto weight = dyn_cast<hr::WeightOp>(op)) {
      constant.contents.Set(format::SourceT{.name = weight.getName().str()});
      identity += "source " + weight.getName().str();
    } else if (auto literal = dyn_cast<hr::ConstantOp>(op)) {
      constant.contents.Set(toLiteral(toTensor(cast<DenseElementsAttr>(literal.getValue()))));
      identity += "literal " + llvm::toStringRef(constant.contents.AsLiteral()->bytes).str();
    } else {
      constant.contents.Set(recipeOf(cast<hr::PrimitiveOp>(op), identity));
    }
    constant.key = fingerprint(identity);
    auto [place, isNew] = byKey.try_emplace(constant.key);
    if (isNew)
      place->second = append(constants, std::move(constant));
    indices[result] = place->second;
  }

private:
  format::DerivedT recipeOf(hr::PrimitiveOp op, std::string &identity) {
    Primitive primitive = hr::primitiveOf(op);
    format::DerivedT recipe;
    recipe.primitive = toFormat(primitive);
    recipe.node = tf::nodeOf(op->getLoc());
    llvm::append_range(recipe.parameters, staticShapeOf(sizesOf(hr::parametersOf(op))));
    identity += fmt::format("{} {} {} {}", recipe.primitive->kind, recipe.primitive->function,
                            primitive.attributes, recipe.parameters);
    for (Value operand : hr::tensorsOf(op))
      identity += constants[recipe.operands.emplace_back(indexOf(operand))]->key;
    return recipe;
  }

  std::vector<std::unique_ptr<format::ConstantT>> &constants;
  DenseMap<Value, int32_t> indices;
  std::map<std::string, int32_t> byKey;
};

class VariantEmitter {
public:
  VariantEmitter(func::FuncOp function, format::VariantT &variant)
      : function(function), symbols(function->getParentOp()), variant(variant), size(variant.sizes),
        constants(variant) {}

  void run() {
    for (Operation &op : function.front()) {
      TypeSwitch<Operation *>(&op)
          .Case<hr::ConstantOp, hr::WeightOp, hr::PrimitiveOp>(
              [&](auto known) { constants.add(known); })
          .Case<hr::CheckOp, hr::LaunchOp, hr::EvaluateOp, memref::CopyOp, func::ReturnOp>(
              [&](auto step) { emit(step); });
    }
  }

private:
  /// The buffer that `view` is of. It stays alive at least until the next instruction.
  int32_t use(Value view) {
    Value root = rootOf(view);
    auto now = static_cast<int32_t>(variant.instructions.size());
    auto [place, isNew] = buffers.try_emplace(root);
    if (isNew) {
      format::BufferT buffer{.storage = format::Storage::Arena,
                             .dtype = static_cast<uint8_t>(dtypeOf(root)),
                             .elements = size(productOf(shapeOf(root))),
                             .first = now};
      if (auto argument = dyn_cast<BlockArgument>(root)) {
        buffer.storage = format::Storage::Input;
        buffer.index = static_cast<int32_t>(argument.getArgNumber());
      } else if (auto constant = root.getDefiningOp<hr::LoadConstantOp>()) {
        buffer.storage = format::Storage::Constant;
        buffer.index = constants.indexOf(constant.getValue());
      }
      auto isSame = [&](const auto &other) {
        return other->storage == format::Storage::Constant && other->storage == buffer.storage &&
               other->index == buffer.index;
      };
      place->second =
          static_cast<int32_t>(llvm::find_if(variant.buffers, isSame) - variant.buffers.begin());
      if (place->second == std::ssize(variant.buffers))
        append(variant.buffers, buffer);
    }
    variant.buffers[place->second]->last = now;
    return place->second;
  }

  format::ViewT viewOf(Value view) {
    return {.buffer = use(view), .shape = size.all(shapeOf(view))};
  }

  template <typename Action>
  void addInstruction(Operation *op, Action action, const Size &flops, const Size &bytes) {
    format::InstructionT instruction{.flops = size(flops), .bytes = size(bytes)};
    instruction.action.Set(std::move(action));
    auto fused = dyn_cast<FusedLoc>(op->getLoc());
    for (Location location :
         fused ? SmallVector<Location>(fused.getLocations()) : SmallVector<Location>{op->getLoc()})
      instruction.nodes.push_back(tf::nodeOf(location).str());
    if (auto cluster = op->getAttrOfType<IntegerAttr>(hr::clusterAttr))
      instruction.cluster = static_cast<int32_t>(cluster.getInt());
    append(variant.instructions, std::move(instruction));
  }

  static Size bytesIn(ValueRange views) {
    Size bytes;
    for (Value view : views)
      if (isa<MemRefType>(view.getType()))
        bytes += productOf(shapeOf(view)) * static_cast<int64_t>(sizeOf(dtypeOf(view)));
    return bytes;
  }

  void emit(hr::CheckOp op) {
    append(variant.checks, {.relation = hr::relationOf(op),
                            .a = size(Size::of(op.getLhs())),
                            .b = size(Size::of(op.getRhs())),
                            .guard = op.getGuard(),
                            .message = op.getMessage().str(),
                            .node = tf::nodeOf(op.getLoc()).str()});
  }

  int32_t kernelNumber(func::FuncOp kernel) {
    auto [place, isNew] = kernels.try_emplace(kernel);
    if (isNew)
      place->second = append(variant.kernels,
                             {.symbol = kernel.getSymName().str(),
                              .kind = kernel->getAttrOfType<StringAttr>(kernelKindAttr).str(),
                              .schedule = kernel->getAttrOfType<StringAttr>(scheduleAttr).str()});
    return place->second;
  }

  void emit(hr::LaunchOp op) {
    auto kernel = symbols.lookup<func::FuncOp>(op.getKernel());
    Size scratch;
    for (hr::ScratchOp need : kernel.getOps<hr::ScratchOp>())
      scratch = Size::of(need.getBytes()).substitute([&](const Size::Symbol &symbol) {
        return Size::of(op->getOperand(cast<BlockArgument>(symbol.value).getArgNumber()));
      });
    bool isShared = !kernel.getOps<hr::TaskOp>().empty();
    format::LaunchT launch{.kernel = kernelNumber(kernel),
                           .sizes = size.all(sizesOf(op.getSizes())),
                           .bytes_written = size(bytesIn(op.getOutputs())),
                           .scratch = size(scratch),
                           .cycles = size(isShared ? Size::of(op.getCycles()) : 0)};
    for (Value view : llvm::concat<Value>(op.getInputs(), op.getOutputs()))
      launch.buffers.push_back(use(view));
    for (StringRef message : op.getFailures().getAsValueRange<StringAttr>())
      launch.failures.push_back(message.str());
    addInstruction(op, std::move(launch), Size::of(op.getFlops()), Size::of(op.getBytes()));
  }

  void emit(hr::EvaluateOp op) {
    Primitive primitive{static_cast<PrimitiveKind>(op.getKind()),
                        functionNamed(op.getFunction()).value_or(Function::Cast)};
    for (auto integers : op.getIntegers().getAsRange<DenseI64ArrayAttr>())
      primitive.attributes.push_back(integers.asArrayRef().vec());
    format::EvaluateT action;
    action.primitive = toFormat(primitive);
    action.parameters = size.all(sizesOf(op.getParameters()));
    action.result = std::make_unique<format::ViewT>(viewOf(op.getOutput()));
    action.op = tf::originOf(op.getLoc());
    action.reason = op.getReason();
    for (Value input : op.getInputs())
      append(action.operands, viewOf(input));
    addInstruction(op, std::move(action), 0, bytesIn(op->getOperands()));
  }

  void emit(memref::CopyOp op) {
    addInstruction(op, format::CopyT{.source = use(op.getSource()), .target = use(op.getTarget())},
                   0, bytesIn(op->getOperands()));
  }

  void emit(func::ReturnOp op) {
    for (Value result : op.getOperands()) {
      format::BufferT &buffer = *variant.buffers[use(result)];
      buffer.storage = format::Storage::Output;
      buffer.index = append(variant.outputs, viewOf(result));
    }
  }

  func::FuncOp function;
  SymbolTable symbols;
  format::VariantT &variant;
  SizeEmitter size;
  ConstantEmitter constants;
  DenseMap<Value, int32_t> buffers;
  DenseMap<Operation *, int32_t> kernels;
};

} // namespace

void emitVariant(func::FuncOp function, format::VariantT &variant) {
  VariantEmitter(function, variant).run();
}

} // namespace headrace
