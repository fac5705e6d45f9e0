include "mlir/IR/OpBase.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/BuiltinAttributes.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Hr_Dialect : Dialect {
  let name = "hr";
  let cppNamespace = "::headrace::hr";
  let summary = "The primitives that every TensorFlow op becomes, and the ops that run them";
  let dependentDialects = ["::mlir::arith::ArithDialect"];
  let extraClassDeclaration = [{
    /// Gives the value of an `hr.weight`. Empty when the IR comes without its model.
    std::function<::headrace::Tensor(const std::string &)> readWeight;
  }];
}

class Hr_Op<string mnemonic, list<Trait> traits = []> : Op<Hr_Dialect, mnemonic, traits>;

//===----------------------------------------------------------------------===//
// Sizes
//===----------------------------------------------------------------------===//

def DimOp : Hr_Op<"dim", [Pure]> {
  let summary = "A size of one of the function's arguments: a symbol";
  let arguments = (ins AnyShaped:$source, I64Attr:$axis);
  let results = (outs Index:$result);
  let assemblyFormat = "$source `,` $axis attr-dict `:` type($source)";
}

def BroadcastSizeOp : Hr_Op<"broadcast_size", [Pure]> {
  let summary = "The size that two sizes broadcast to";
  let arguments = (ins Index:$lhs, Index:$rhs);
  let results = (outs Index:$result);
  let assemblyFormat = "$lhs `,` $rhs attr-dict";
}

def CheckOp : Hr_Op<"check", [MemoryEffects<[MemWrite]>]> {
  let summary = "A relation between two sizes, tested before anything runs";
  let description = [{
    `relation` is Equal, NotEqual, AtMost or Broadcastable. If it does not hold, the call fails
    with `message`, in which `{0}` and `{1}` stand for the sizes. A `guard` is only an assumption
    of this code: a call that fails it goes to other code.
  }];
  let arguments = (ins StrAttr:$relation, Index:$lhs, Index:$rhs, StrAttr:$message,
                       UnitAttr:$guard);
  let assemblyFormat = "(`guard` $guard^)? $relation $lhs `,` $rhs `,` $message attr-dict";
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Constants
//===----------------------------------------------------------------------===//

def ConstantOp : Hr_Op<"constant", [Pure, AllTypesMatch<["value", "result"]>]> {
  let summary = "A small tensor of numbers";
  let arguments = (ins ElementsAttr:$value);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = "attr-dict $value";
}

def WeightOp : Hr_Op<"weight", [Pure]> {
  let summary = "A tensor that stays in the model's files";
  let arguments = (ins StrAttr:$name);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = "$name attr-dict `:` type($result)";
}

//===----------------------------------------------------------------------===//
// Primitives
//===----------------------------------------------------------------------===//

def PrimitiveOp : OpInterface<"PrimitiveOp"> {
  let cppNamespace = "::headrace::hr";
  let description = [{
    An op that computes one tensor, and that the reference evaluator can run. Its operands are
    tensors, then index parameters, then one size for each `?` in the result's type.
  }];
  let methods = [
    InterfaceMethod<"", "::mlir::OperandRange", "getSizes">,
    InterfaceMethod<"", "::mlir::MutableOperandRange", "getSizesMutable">,
  ];
  let verify = [{ return ::headrace::hr::verifyPrimitive($_op); }];
}

class Primitive<string mnemonic, dag operands, string format, string types,
                list<Trait> traits = []>
    : Hr_Op<mnemonic, !listconcat([Pure, PrimitiveOp], traits)> {
  let arguments = !con(operands, (ins Variadic<Index>:$sizes));
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat =
      format # " (`sizes` `(` $sizes^ `)`)? attr-dict `:` " # types # " type($result)";
}

defvar fromInput = "type($input) `->`";
defvar fromInputs = "`(` type($inputs) `)` `->`";
defvar segments = [AttrSizedOperandSegments];

def ElementwiseOp : Primitive<"elementwise",
    (ins StrAttr:$function, Variadic<AnyRankedTensor>:$inputs),
    "$function `(` $inputs `)`", fromInputs, segments> {
  let summary = "Applies a row of the function table to operands of one shape";
}

def ReduceOp : Primitive<"reduce",
    (ins StrAttr:$function, AnyRankedTensor:$input, DenseI64ArrayAttr:$axes),
    "$function $input `axes` $axes", fromInput> {
  let summary = "Combines along `axes`, which ascend, with add, mul, max, min, and or or";
}

def ContractOp : Primitive<"contract",
    (ins AnyRankedTensor:$lhs, AnyRankedTensor:$rhs, DenseI64ArrayAttr:$lhs_labels,
         DenseI64ArrayAttr:$rhs_labels, UnitAttr:$packed),
    "$lhs $lhs_labels `,` (`packed` $packed^)? $rhs $rhs_labels",
    "type($lhs) `,` type($rhs) `->`"> {
  let summary = "A sum of products over one axis";
  let description = [{
    Each axis of an operand has a label. A label below the result's rank is that axis of the
    result; the label equal to the rank is summed over, and both operands have it. A matrix
    product is `%a [0, 2], %b [2, 1]`.

    A `packed` right operand comes from `hr.pack`, and keeps the labels that it had before.
  }];
}

def ConvolveOp : Primitive<"convolve",
    (ins AnyRankedTensor:$input, AnyRankedTensor:$filter, Variadic<Index>:$padding,
         DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations, I64Attr:$groups,
         DenseI64ArrayAttr:$window, UnitAttr:$inside, UnitAttr:$packed),
    [{$input `,` (`packed` $packed^)? $filter `window` $window `strides` $strides
      `dilations` $dilations `groups` $groups `padding` `(` $padding `)` (`inside` $inside^)?}],
    "type($input) `,` type($filter) `->`", segments> {
  let summary = "Correlates [batch, positions..., channels] with [window..., channels, features]";
  let description = [{
    `padding` zeros come before each axis of positions, and as many after it as the result's size
    needs; with `inside`, no window reaches any. Channels and features are split into `groups`,
    and the filter has the channels of one group.
  }];
}

def PoolOp : Primitive<"pool",
    (ins StrAttr:$function, AnyRankedTensor:$input, Variadic<Index>:$padding,
         DenseI64ArrayAttr:$window, DenseI64ArrayAttr:$strides),
    "$function $input `window` $window `strides` $strides `padding` `(` $padding `)`",
    fromInput, segments> {
  let summary = "Combines each window of [batch, positions..., channels], leaving out padding";
}

def TransposeOp : Primitive<"transpose",
    (ins AnyRankedTensor:$input, DenseI64ArrayAttr:$permutation), "$input $permutation", fromInput> {
  let summary = "Axis i of the result is axis `permutation[i]` of the input";
}

def ReshapeOp : Primitive<"reshape", (ins AnyRankedTensor:$input), "$input", fromInput> {
  let summary = "The same elements in the same order";
}

def BroadcastOp : Primitive<"broadcast",
    (ins AnyRankedTensor:$input, DenseI64ArrayAttr:$axes,
         DefaultValuedOptionalAttr<DenseI64ArrayAttr, "{}">:$stretched),
    "$input `axes` $axes (`stretched` $stretched^)?", fromInput> {
  let summary = "Repeats the input, whose axis i is axis `axes[i]` of the result";
  let description = [{
    `axes` ascend. The input's sizes are the result's, except that those listed in `stretched`
    may turn out to be 1.
  }];
}

def SliceOp : Primitive<"slice",
    (ins AnyRankedTensor:$input, Variadic<Index>:$starts, DenseI64ArrayAttr:$strides),
    "$input `starts` `(` $starts `)` `strides` $strides", fromInput, segments> {
  let summary = "Takes every stride-th element from each start; a stride may be negative";
}

def PadOp : Primitive<"pad",
    (ins AnyRankedTensor:$input, AnyRankedTensor:$value, Variadic<Index>:$before),
    "$input `,` $value `before` `(` $before `)`", "type($input) `,` type($value) `->`", segments> {
  let summary = "Surrounds the input with a scalar";
}

def ConcatOp : Primitive<"concat", (ins Variadic<AnyRankedTensor>:$inputs, I64Attr:$axis),
    "`(` $inputs `)` `axis` $axis", fromInputs, segments> {
  let summary = "Joins its operands along one axis";
}

def GatherOp : Primitive<"gather",
    (ins AnyRankedTensor:$input, AnyRankedTensor:$indices, I64Attr:$axis, I64Attr:$batch_axes),
    "$input `,` $indices `axis` $axis `batch_axes` $batch_axes",
    "type($input) `,` type($indices) `->`"> {
  let summary = "Picks along one axis; an index out of range is an error";
  let description = [{ The first `batch_axes` axes of the input and the indices correspond. }];
}

def IotaOp : Primitive<"iota", (ins), "", ""> {
  let summary = "The vector 0, 1, 2 and so on";
}

def FromSizesOp : Primitive<"from_sizes", (ins Variadic<Index>:$values), "`(` $values `)`", "",
                            segments> {
  let summary = "Sizes as a tensor of integers";
}

def PackOp : Primitive<"pack", (ins Variadic<AnyRankedTensor>:$inputs), "`(` $inputs `)`",
                       fromInputs, segments> {
  let summary = "Lays out weights as a product kernel reads them";
  let description = [{
    [groups, depth, columns] becomes [groups, panels, depth, width], with zeros after the last
    column. A second operand, [groups * columns], scales each column on the way.
  }];
}

//===----------------------------------------------------------------------===//
// Groups, buffers and launches
//===----------------------------------------------------------------------===//

def YieldOp : Hr_Op<"yield", [Pure, Terminator, HasParent<"FusionOp">]> {
  let summary = "Gives a fusion its results";
  let arguments = (ins Variadic<AnyRankedTensor>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

def FusionOp : Hr_Op<"fusion", [RecursiveMemoryEffects, SingleBlock, NoRegionArguments]> {
  let summary = "Primitives that become one kernel";
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "attr-dict `:` type($results) $region";
}

def LaunchOp : Hr_Op<"launch", [AttrSizedOperandSegments]> {
  let summary = "Runs a kernel on its inputs, outputs and sizes, in that order";
  let description = [{
    On tensors, the outputs only give shapes, and there is a result for each. `failures` has the
    message for each `cf.assert` number in the kernel. `cycles`, `flops` and `bytes` (read
    and written) are estimates.
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, Variadic<AnyShaped>:$inputs,
                       Variadic<AnyShaped>:$outputs, Variadic<Index>:$sizes, Index:$cycles,
                       Index:$flops, Index:$bytes,
                       DefaultValuedOptionalAttr<StrArrayAttr, "{}">:$failures);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let assemblyFormat = [{
    $kernel (`ins` `(` $inputs^ `:` type($inputs) `)`)? `outs` `(` $outputs `:` type($outputs) `)`
    (`sizes` `(` $sizes^ `)`)? `cycles` $cycles `flops` $flops `bytes` $bytes attr-dict
    (`->` type($results)^)?
  }];
}

def EvaluateOp : Hr_Op<"evaluate", [AttrSizedOperandSegments]> {
  let summary = "Runs a primitive on buffers, with the reference evaluator";
  let arguments = (ins I64Attr:$kind, StrAttr:$function, ArrayAttr:$integers, StrAttr:$reason,
                       Variadic<AnyMemRef>:$inputs, AnyMemRef:$output, Variadic<Index>:$parameters);
  let assemblyFormat = [{
    (`ins` `(` $inputs^ `:` type($inputs) `)`)? `outs` `(` $output `:` type($output) `)`
    (`parameters` `(` $parameters^ `)`)? attr-dict
  }];
}

def ViewOp : Hr_Op<"view", [Pure]> {
  let summary = "The whole of a buffer, under another shape";
  let arguments = (ins AnyMemRef:$source, Variadic<Index>:$sizes);
  let results = (outs AnyMemRef:$result);
  let assemblyFormat =
      "$source (`sizes` `(` $sizes^ `)`)? attr-dict `:` type($source) `->` type($result)";
}

def LoadConstantOp : Hr_Op<"load_constant", [Pure]> {
  let summary = "A buffer with a tensor that is computed once, when the model loads";
  let arguments = (ins AnyStaticShapeTensor:$value);
  let results = (outs AnyMemRef:$result);
  let assemblyFormat = "$value attr-dict `:` type($value) `->` type($result)";
}

//===----------------------------------------------------------------------===//
// Inside kernels
//===----------------------------------------------------------------------===//

def LogisticOp : Hr_Op<"logistic", [Pure, SameOperandsAndResultType]> {
  let summary = "1 / (1 + exp(-x)), which the math dialect lacks";
  let arguments = (ins FloatLike:$operand);
  let results = (outs FloatLike:$result);
  let assemblyFormat = "$operand attr-dict `:` type($result)";
}

def TaskOp : Hr_Op<"task", [Pure]> {
  let summary = "Which share of the kernel's work this call does, and of how many";
  let results = (outs Index:$task, Index:$tasks);
  let assemblyFormat = "attr-dict";
}

def ScratchOp : Hr_Op<"scratch", [Pure]> {
  let summary = "The calling thread's own memory, of which the kernel needs `bytes`";
  let arguments = (ins Index:$bytes);
  let results = (outs MemRefRankOf<[I8], [1]>:$result);
  let assemblyFormat = "$bytes attr-dict `:` type($result)";
}
