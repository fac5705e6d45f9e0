// A primitive's verifier: its element types, and then its shape rule on the sizes in its types.

#include "compiler/ir/Primitives.h"
#include "compiler/ir/ShapeRules.h"
#include "compiler/ir/Types.h"
#include "compiler/ir/Verification.h"
#include "compiler/ir/builder/CheckMessage.h"
#include "runtime/program/Guards.h"

#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

namespace headrace::hr {
namespace {

/// Each `?` is a symbol of its own. `shapeOf` knows more, but it follows the arithmetic on sizes,
/// which is slow and takes the ops on its way to be valid.
Sizes declaredShapeOf(Value tensor) {
  Sizes shape;
  for (int64_t size : cast<ShapedType>(tensor.getType()).getShape())
    shape.push_back(ShapedType::isStatic(size) ? Size(size)
                                               : Size(Size::Symbol{tensor, std::ssize(shape)}));
  return shape;
}

SmallVector<Sizes, 3> declaredShapesOf(ValueRange tensors) {
  return llvm::map_to_vector<3>(tensors, declaredShapeOf);
}

Size declaredSizeOf(Value index) {
  APInt number;
  return matchPattern(index, m_ConstantInt(&number)) ? Size(number.getSExtValue())
                                                     : Size(Size::Symbol{index});
}

/// Reports the first thing that is wrong with one op. Each `check` gives the shape that the result
/// should have.
class PrimitiveVerifier final : ShapeConstraints {
public:
  explicit PrimitiveVerifier(PrimitiveOp op)
      : primitive(op), result(op->getResult(0)), declared(declaredShapeOf(result)) {}

  LogicalResult run() {
    auto shape = visitPrimitive<Sizes>(primitive, [&](auto op) { return check(op); });
    if (shape.size() != declared.size())
      reject("the result has rank " + Twine(declared.size()) + "; expected " + Twine(shape.size()));
    for (auto [axis, size] : llvm::enumerate(hasFailed ? ArrayRef<Size>() : ArrayRef(declared)))
      expect(format::Relation::Equal, size, shape[axis],
             "the result has the size {0} in dimension " + Twine(axis) + "; expected {1}");
    return failure(hasFailed);
  }

private:
  void reject(const Twine &message) override {
    if (!std::exchange(hasFailed, true))
      primitive->emitOpError("is invalid: ") << message;
  }

  void require(format::Relation relation, const Size &a, const Size &b, const Twine &message,
               ArrayRef<Shown> shown) override {
    std::optional<int64_t> x = a.number(), y = b.number();
    if (x && y && !holds(relation, *x, *y) && !mayContradictItself(primitive))
      reject(CheckMessage(message.str(), a, b, shown).withNumbers());
  }

  void expect(format::Relation relation, const Size &a, const Size &b,
              const Twine &message) override {
    require(relation, a, b, message, {});
  }

  void rejectElements(Value tensor, const Twine &role) {
    if (!std::exchange(hasFailed, true))
      primitive->emitOpError("is invalid: ")
          << role << " cannot have the element type " << getElementTypeOrSelf(tensor);
  }

  void checkFamily(Value tensor, unsigned families, const Twine &role) {
    if (!holdsFamily(tensor.getType(), families))
      rejectElements(tensor, role);
  }

  void checkElements(Value tensor, std::optional<DType> dtype, const Twine &role) {
    if (!dtype || findDType(tensor.getType()) != dtype)
      rejectElements(tensor, role);
  }

  void checkLikeResult(ValueRange tensors) {
    for (Value tensor : tensors)
      checkElements(tensor, findDType(result.getType()), "with this result, an operand");
  }

  /// The input's shape, for an op that keeps the element type.
  Sizes inputOf(auto op) {
    checkLikeResult(op.getInput());
    return declaredShapeOf(op.getInput());
  }

  void checkTakes(Function function, Value tensor) {
    checkFamily(tensor, traitsOf(function).families,
                Twine("an operand of \"") + traitsOf(function).name + "\"");
  }

  void checkCombiner(Function function) {
    if (!isCombiner(function))
      reject(Twine("\"") + traitsOf(function).name + "\" cannot combine elements");
    checkTakes(function, result);
  }

  Window windowOf(auto op) {
    ArrayRef<Size> shape = declared;
    return {.sizes = Axes(op.getWindow()),
            .strides = Axes(op.getStrides()),
            .before = Sizes(op.getPadding().size()),
            .positions = shape.size() < 2 ? Sizes() : Sizes(shape.drop_front().drop_back())};
  }

  Sizes check(ElementwiseOp op) {
    Function function = op.getFunction();
    const FunctionTraits &traits = traitsOf(function);
    OperandRange inputs = op.getInputs();
    if (inputs.size() != traits.arity) {
      reject(Twine("\"") + traits.name + "\" takes " + Twine(traits.arity) + " inputs, not " +
             Twine(inputs.size()));
      return {};
    }
    checkTakes(function, inputs.back());
    std::optional<DType> dtype = findDType(inputs.back().getType());
    for (auto [position, input] : llvm::enumerate(inputs.drop_back())) {
      bool isCondition = function == Function::Select && position == 0;
      checkElements(input, isCondition ? DType::Bool : dtype, "input " + Twine(position));
    }
    using Result = FunctionTraits::Result;
    if (traits.result == Result::Any)
      checkFamily(result, traits.families, "the result");
    else
      checkElements(result, traits.result == Result::Bool ? DType::Bool : dtype, "the result");
    if (std::optional<DType> own = findDType(result.getType());
        function == Function::Bitcast && own && dtype && sizeOf(*own) != sizeOf(*dtype))
      reject("a bitcast cannot change the size of an element");
    if (op.getRelu() && function != Function::Max)
      reject("only a \"max\" can be a ReLU");
    return elementwiseShape(*this, declaredShapesOf(inputs));
  }

  Sizes check(ReduceOp op) {
    checkCombiner(op.getFunction());
    return reduceShape(*this, inputOf(op), op.getAxes());
  }

  /// Schedules.cpp checks the type of packed weights.
  void checkFactors(auto op) {
    Value lhs = op->getOperand(0);
    bool isNarrowed =
        isa<ClusterOp, FusionOp>(op->getParentOp()) &&
        llvm::is_contained({DType::Int8, DType::UInt8, DType::Int16}, findDType(lhs.getType()));
    if (!isNarrowed)
      checkLikeResult(lhs);
    if (!op.getPacked())
      checkLikeResult(op->getOperand(1));
  }

  Sizes check(ContractOp op) {
    checkFamily(result, Numbers, "the result");
    checkFactors(op);
    Sizes rhs = op.getPacked() ? unknownShape(op.getRhs(), op.getRhsLabels().size())
                               : declaredShapeOf(op.getRhs());
    return contractShape(*this, declaredShapeOf(op.getLhs()), op.getLhsLabels(), rhs,
                         op.getRhsLabels(), std::ssize(declared));
  }

  Sizes check(ConvolveOp op) {
    checkFamily(result, Numbers, "the result");
    checkFactors(op);
    Window window = windowOf(op);
    window.dilations = Axes(op.getDilations());
    Sizes filter = op.getPacked() ? unknownShape(op.getFilter(), window.sizes.size() + 2)
                                  : declaredShapeOf(op.getFilter());
    return convolveShape(*this, declaredShapeOf(op.getInput()), filter, window,
                         op.getGroupsAttr().getInt());
  }

  /// For packed weights, whose type no longer has the shape that they stand for.
  static Sizes unknownShape(Value packed, size_t rank) {
    Sizes shape;
    while (shape.size() < rank)
      shape.emplace_back(Size::Symbol{packed, std::ssize(shape)});
    return shape;
  }

  Sizes check(PoolOp op) {
    checkCombiner(op.getFunction());
    return poolShape(*this, inputOf(op), windowOf(op));
  }

  Sizes check(ScanOp op) {
    checkCombiner(op.getFunction());
    return scanShape(*this, inputOf(op), op.getAxisAttr().getInt());
  }

  Sizes check(SortOp op) {
    checkFamily(op.getInput(), Reals, "the input");
    checkElements(result, DType::Int32, "the result");
    return sortShape(*this, declaredShapeOf(op.getInput()), declared.empty() ? 0 : declared.back());
  }

  Sizes check(TransposeOp op) { return transposeShape(*this, inputOf(op), op.getPermutation()); }

  Sizes check(ReshapeOp op) { return reshapeShape(*this, inputOf(op), declared); }

  Sizes check(BroadcastOp op) {
    return broadcastOpShape(*this, inputOf(op), declared, op.getAxes(), op.getStretched());
  }

  Sizes check(SliceOp op) {
    return sliceShape(*this, inputOf(op), op.getStarts().size(), op.getStrides(), declared);
  }

  Sizes check(PadOp op) {
    checkLikeResult(op.getValue());
    Sizes input = inputOf(op), before = llvm::map_to_vector<4>(op.getBefore(), declaredSizeOf);
    Sizes after = declared;
    for (auto [amount, size, low] : llvm::zip(after, input, before))
      amount = amount - size - low;
    return padShape(*this, input, declaredShapeOf(op.getValue()), before, after);
  }

  Sizes check(ConcatOp op) {
    checkLikeResult(op.getInputs());
    return concatShape(*this, declaredShapesOf(op.getInputs()), op.getAxisAttr().getInt());
  }

  Sizes check(GatherOp op) {
    checkFamily(op.getIndices(), SignedInts, "the indices");
    return gatherShape(*this, inputOf(op), declaredShapeOf(op.getIndices()),
                       op.getAxisAttr().getInt(), op.getBatchAxesAttr().getInt());
  }

  Sizes check(UpdateSliceOp op) {
    checkLikeResult(op.getUpdate());
    return updateSliceShape(*this, inputOf(op), declaredShapeOf(op.getUpdate()),
                            op.getStarts().size(),
                            declared.empty() ? std::nullopt : std::optional(declared.front()));
  }

  Sizes check(ScatterOp op) {
    if (Function function = op.getFunction(); function != Function::Cast) {
      const FunctionTraits &traits = traitsOf(function);
      if (traits.arity != 2 || traits.result != FunctionTraits::Result::Same)
        reject(Twine("\"") + traits.name + "\" cannot combine rows");
      checkTakes(function, result);
    }
    checkFamily(op.getIndices(), SignedInts, "the indices");
    checkLikeResult(op.getUpdates());
    return scatterShape(*this, inputOf(op), declaredShapeOf(op.getIndices()),
                        declaredShapeOf(op.getUpdates()));
  }

  Sizes check(RandomBitsOp op) {
    checkElements(op.getKey(), DType::UInt64, "the key");
    checkElements(op.getCounter(), DType::UInt64, "the counter");
    checkElements(result, DType::UInt32, "the result");
    return randomBitsShape(*this, declaredShapeOf(op.getKey()), declaredShapeOf(op.getCounter()),
                           declared.size() < 2 ? 0 : declared.end()[-2]);
  }

  Sizes check(IotaOp) {
    checkFamily(result, Ints, "the result");
    return iotaShape(*this, declared);
  }

  Sizes check(FromSizesOp op) {
    checkFamily(result, Ints | Bools, "the result");
    return fromSizesShape(*this, op.getValues().size(), declared);
  }

  // Schedules.cpp checks the other operands of these two.

  Sizes check(PackOp op) {
    return packShape(*this, inputOf(op), op.getLayout().getWidth(), op.getLayout().getEncoding());
  }

  Sizes check(WinogradFilterOp op) {
    checkLikeResult(op.getTaps());
    return winogradFilterShape(*this, declaredShapeOf(op.getTaps()), op.getLayout().getPatch(),
                               op.getLayout().getWidth());
  }

  PrimitiveOp primitive;
  Value result;
  Sizes declared;
  bool hasFailed = false;
};

} // namespace

LogicalResult verifyPrimitive(Operation *op) {
  auto primitive = cast<PrimitiveOp>(op);
  if (failed(verifySizeOperands(op, primitive.getSizes())))
    return failure();
  // Arithmetic on sizes throws if it overflows, and nothing may unwind into MLIR.
  try {
    return PrimitiveVerifier(primitive).run();
  } catch (const Error &error) {
    return op->emitOpError("is invalid: ") << error.what();
  }
}

} // namespace headrace::hr
