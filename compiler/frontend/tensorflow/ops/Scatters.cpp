// Ops that write to some of the elements of a tensor or a variable.

#include "compiler/frontend/tensorflow/ops/Arranging.h"
#include "compiler/frontend/tensorflow/ops/Formulas.h"
#include "compiler/ir/builder/Indexing.h"

namespace headrace {
namespace {

using format::Relation;

/// An update that is NaN is neither a new maximum nor a new minimum.
Array effectiveUpdates(Function function, const Array &updates) {
  if (!isIn(updates.dtype(), Floats) || (function != Function::Max && function != Function::Min))
    return updates;
  return replaceNan(updates, function == Function::Max ? -HUGE_VAL : HUGE_VAL);
}

Array scatterNd(const TfOp &op, Function function, const Array &x, Array indices,
                const Array &updates) {
  if (indices.rank() == 1)
    indices = reshape(indices, {indices.size(0), 1});
  // The ranks say how many parts an index has, even where its size is unknown.
  int64_t depth = x.rank() - (updates.rank() - (indices.rank() - 1));
  if (indices.rank() == 0 || depth < 0 || depth > x.rank())
    fail(Fault::Input, "indices of shape {} and updates of shape {} do not fit the shape {}",
         describe(indices.shape()), describe(updates.shape()), describe(x.shape()));
  op.builder().require(Relation::Equal, indices.size(-1), depth,
                       "the indices have {0} parts, but the updates need {1}");
  bool ignores = ignoresBadIndices(op);
  if (function == Function::Add && x.dtype() == DType::Bool)
    function = Function::Or;
  ArrayRef<Size> indexed = ArrayRef(x.shape()).take_front(depth);
  Array offsets = ignores ? offsetsOf(indices, indexed) : checkedOffsetsOf(indices, indexed);
  return reshape(scatter(function, mergeLeading(x, depth), offsets, updates,
                         ignores ? Negatives::Skip : Negatives::Fail),
                 x.shape());
}

OpDef elementUpdate(StringRef name, StringRef ports, Function function, Effect effect) {
  return {name,
          ports,
          [function](const TfOp &op) {
            return scatterNd(op, function, op[0], op[1], effectiveUpdates(function, op[2]));
          },
          {{"bad_indices_policy", ""}},
          effect};
}

/// A scalar update goes to every element of the rows.
OpDef rowUpdate(StringRef name, StringRef ports, Function function) {
  auto rewrite = [function](const TfOp &op) {
    Array x = op[0], updates = effectiveUpdates(function, op[2]);
    if (updates.rank() == 0 && x.rank() > 0) {
      Sizes shape = op[1].shape();
      llvm::append_range(shape, ArrayRef(x.shape()).drop_front());
      updates = broadcastTo(updates, shape);
    }
    if (const char *failure = failureOf(function, x.dtype()))
      requireAll(notEqual(updates, 0), failure);
    return scatter(function, x, op[1], updates);
  };
  return {name, ports, rewrite, {}, Effect::Writes};
}

Array stitch(const TfOp &op) {
  SmallVector<Array> operands = op.operands(), indices, rows;
  size_t count = operands.size() / 2;
  if (operands.size() % 2 != 0)
    fail(Fault::Model, "it has {} inputs; expected indices for each tensor", operands.size());
  for (auto [where, data] : llvm::zip(operands, ArrayRef(operands).drop_front(count))) {
    Sizes shape = where.shape();
    llvm::append_range(shape, llvm::drop_begin(data.shape(), std::min(where.rank(), data.rank())));
    indices.push_back(mergeLeading(where, where.rank()));
    rows.push_back(mergeLeading(requireShape(data, shape, "a tensor to stitch"), where.rank()));
  }
  Array all = concat(indices, 0), updates = concat(rows, 0);
  requireType(all, SignedInts);
  Sizes shape = updates.shape();
  shape[0] = max(op.builder().readSizes(reduce(Function::Max, all, 0).value())[0] + 1, 0);
  return scatter(Function::Cast, zeros(op.builder(), updates.dtype(), shape), all, updates);
}

/// A sparse optimizer step on the rows that `indices` names. If a row is named twice, its second
/// step must start from the result of the first, so a host kernel runs the steps on gathered rows.
Results sparseStep(const TfOp &op, StringRef kernel, size_t variables, size_t gradient,
                   StringRef flag) {
  Array indices = op[gradient + 1];
  requireRank(indices, 1, "the vector of indices");
  requireType(op[0], Floats);
  SmallVector<Array> inputs = {indices};
  SmallVector<HostResult> rows;
  for (size_t index = 0; index < variables; ++index) {
    requireSameType(op[0], op[index]);
    inputs.push_back(
        gather(requireShape(op[index], op[0].shape(), "a slot"), indices, op[0].axis(0)));
    rows.emplace_back(op[0].dtype(), inputs.back().shape());
  }
  requireSameType(op[0], op[gradient]);
  inputs.push_back(requireShape(op[gradient], inputs.back().shape(), "the gradient"));
  for (size_t index = variables; index < op.operandCount(); ++index) {
    if (index == gradient || index == gradient + 1)
      continue;
    requireSameType(op[0], op[index]);
    inputs.push_back(requireShape(op[index], {}, "a hyperparameter"));
  }
  SmallVector<NamedAttribute> setting;
  if (!flag.empty())
    setting.emplace_back(flag, op.builder().raw().getBoolAttr(op.flag(flag)));
  Results updated;
  for (const Array &next : callHost(op.builder(), kernel, inputs, setting, rows))
    updated.push_back(scatter(Function::Cast, op[updated.size()], indices, next));
  return updated;
}

OpDef sparseAdagrad(StringRef name, StringRef ports) {
  auto rewrite = [](const TfOp &op) {
    return sparseStep(op, "AdagradRows", 2, op.operandCount() - 2, "update_slots");
  };
  return {name, ports, rewrite, {{"update_slots", true}}, Effect::Writes};
}

OpDef sparseFtrl(StringRef name, StringRef ports) {
  auto rewrite = [](const TfOp &op) {
    return sparseStep(op, "FtrlRows", 3, 3, "multiply_linear_by_lr");
  };
  return {name, ports, rewrite, {{"multiply_linear_by_lr", false}}, Effect::Writes};
}

OpDef sparseMomentum(StringRef name, StringRef kernel) {
  auto rewrite = [kernel](const TfOp &op) { return sparseStep(op, kernel, 2, 3, "use_nesterov"); };
  return {name,
          "var&, accum&, lr, grad, indices, momentum ->",
          rewrite,
          {{"use_nesterov", false}},
          Effect::Writes};
}

/// An optimizer with two slots, whose last operands are the gradient and the indices.
OpDef sparseWithTwoSlots(StringRef name, StringRef ports, StringRef kernel) {
  auto rewrite = [kernel](const TfOp &op) {
    return sparseStep(op, kernel, 3, op.operandCount() - 2, "");
  };
  return {name, ports, rewrite, {}, Effect::Writes};
}

OpDefs scatterOps() {
  using enum Function;
  constexpr StringLiteral tensor = "tensor, indices, updates -> output:T";
  constexpr StringLiteral resource = "resource&, indices, updates ->";
  constexpr StringLiteral resourceNd = "ref&, indices, updates ->";
  constexpr StringLiteral reference = "ref&, indices, updates -> output_ref&:T";
  constexpr StringLiteral stitched = "indices*, data* -> merged:T";
  return {
      {"ScatterNd",
       "indices, updates, shape! -> output:T",
       [](const TfOp &op) {
         return scatterNd(op, Add, zeros(op.builder(), op[1].dtype(), op.shape(2)), op[0], op[1]);
       },
       {{"bad_indices_policy", ""}}},
      elementUpdate("TensorScatterUpdate", tensor, Cast, Effect::None),
      elementUpdate("TensorScatterAdd", tensor, Add, Effect::None),
      elementUpdate("TensorScatterSub", tensor, Sub, Effect::None),
      elementUpdate("TensorScatterMin", tensor, Min, Effect::None),
      elementUpdate("TensorScatterMax", tensor, Max, Effect::None),
      elementUpdate("ResourceScatterNdUpdate", resourceNd, Cast, Effect::Writes),
      elementUpdate("ResourceScatterNdAdd", resourceNd, Add, Effect::Writes),
      elementUpdate("ResourceScatterNdSub", resourceNd, Sub, Effect::Writes),
      elementUpdate("ResourceScatterNdMin", resourceNd, Min, Effect::Writes),
      elementUpdate("ResourceScatterNdMax", resourceNd, Max, Effect::Writes),
      rowUpdate("ResourceScatterUpdate", resource, Cast),
      rowUpdate("ResourceScatterAdd", resource, Add),
      rowUpdate("ResourceScatterSub", resource, Sub),
      rowUpdate("ResourceScatterMul", resource, Mul),
      rowUpdate("ResourceScatterDiv", resource, Div),
      rowUpdate("ResourceScatterMin", resource, Min),
      rowUpdate("ResourceScatterMax", resource, Max),
      rowUpdate("ScatterUpdate", reference, Cast),
      rowUpdate("ScatterAdd", reference, Add),
      rowUpdate("ScatterSub", reference, Sub),
      rowUpdate("ScatterMul", reference, Mul),
      rowUpdate("ScatterDiv", reference, Div),
      rowUpdate("ScatterMin", reference, Min),
      rowUpdate("ScatterMax", reference, Max),
      elementUpdate("ScatterNdUpdate", reference, Cast, Effect::Writes),
      elementUpdate("ScatterNdAdd", reference, Add, Effect::Writes),
      elementUpdate("ScatterNdSub", reference, Sub, Effect::Writes),
      {"DynamicStitch", stitched, stitch},
      {"ParallelDynamicStitch", stitched, stitch},
      sparseAdagrad("ResourceSparseApplyAdagrad", "var&, accum&, lr, grad, indices ->"),
      sparseAdagrad("ResourceSparseApplyAdagradV2", "var&, accum&, lr, epsilon, grad, indices ->"),
      sparseAdagrad("SparseApplyAdagrad", "var&, accum&, lr, grad, indices -> out&:T"),
      sparseMomentum("ResourceSparseApplyMomentum", "MomentumRows"),
      sparseMomentum("ResourceSparseApplyKerasMomentum", "KerasMomentumRows"),
      sparseWithTwoSlots("ResourceSparseApplyRMSProp",
                         "var&, ms&, mom&, lr, rho, momentum, epsilon, grad, indices ->",
                         "RMSPropRows"),
      sparseWithTwoSlots("ResourceSparseApplyAdadelta",
                         "var&, accum&, accum_update&, lr, rho, epsilon, grad, indices ->",
                         "AdadeltaRows"),
      sparseFtrl("SparseApplyFtrl",
                 "var&, accum&, linear&, grad, indices, lr, l1, l2, lr_power -> out&:T"),
      sparseFtrl("ResourceSparseApplyFtrl",
                 "var&, accum&, linear&, grad, indices, lr, l1, l2, lr_power ->"),
      sparseFtrl("ResourceSparseApplyFtrlV2",
                 "var&, accum&, linear&, grad, indices, lr, l1, l2, l2_shrinkage, lr_power ->"),
  };
}

const OpFamily scatterFamily(Tier::All, scatterOps);

} // namespace
} // namespace headrace
