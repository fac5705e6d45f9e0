// What a model computes: sizes, constants and the tensor primitives.

//===----------------------------------------------------------------------===//
// Sizes
//===----------------------------------------------------------------------===//

def DimOp : Hr_Op<"dim", [Pure]> {
  let summary = "A size that is not arithmetic on others: a symbol";
  let description = [{
    The size of dimension `axis` of a ranked tensor or buffer, which must have that dimension.
  }];
  let arguments = (ins AnyShaped:$source, I64Attr:$axis);
  let results = (outs Index:$result);
  let assemblyFormat = "$source `,` $axis attr-dict `:` type($source)";
  let hasVerifier = 1;
}

def BroadcastSizeOp : Hr_Op<"broadcast_size", [Pure]> {
  let summary = "The size that two sizes broadcast to";
  let description = [{
    `rhs` if `lhs` is 1, and otherwise `lhs`. It takes for granted that the two broadcast; an
    `hr.check` tests that.
  }];
  let arguments = (ins Index:$lhs, Index:$rhs);
  let results = (outs Index:$result);
  let assemblyFormat = "$lhs `,` $rhs attr-dict";
}

def CheckOp : Hr_Op<"check", [MemoryEffects<[MemWrite]>]> {
  let summary = "A relation between two sizes, tested as soon as both are known";
  let description = [{
    If `relation` does not hold, the call fails with `message`, whose blanks `{0}`, `{1}` and so on
    stand for the operands. Those that are only `shown` are known whenever the two sides are, so
    they never hold the check back. A `guard` is only an assumption of this code: a call that fails
    it goes to other code, if it has not begun yet.
  }];
  let arguments = (ins RelationAttr:$relation, Index:$lhs, Index:$rhs, Variadic<Index>:$shown,
                       StrAttr:$message, UnitAttr:$guard);
  let assemblyFormat = [{
    (`guard` $guard^)? custom<Case>($relation) $lhs `,` $rhs `,` $message
    (`shows` `(` $shown^ `)`)? attr-dict
  }];
}

def ReadSizesOp : Hr_Op<"read_sizes", [Pure]> {
  let summary = "The integers or booleans in a small tensor, as symbols";
  let description = [{
    No symbol is negative, so each element n gives two: max(n, 0), then max(-n, 0). The source holds
    integers or booleans, and there are twice as many results as it has elements.
  }];
  let arguments = (ins AnyShaped:$source);
  let results = (outs Variadic<Index>:$parts);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($parts)";
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Constants
//===----------------------------------------------------------------------===//

def ConstantOp : Hr_Op<"constant", [Pure, AllTypesMatch<["value", "result"]>]> {
  let summary = "A small tensor";
  let description = [{
    The result has the type of `value`.
  }];
  let arguments = (ins ElementsAttr:$value);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = "attr-dict $value";
}

def WeightOp : Hr_Op<"weight", [Pure]> {
  let summary = "A tensor that stays in the model's files";
  let description = [{
    It is a constant of the graph, or else a frozen `variable`, which users may assign between calls.
    The front end gives the value for `name`. Its shape is static.
  }];
  let arguments = (ins StrAttr:$name, UnitAttr:$variable);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = "(`variable` $variable^)? $name attr-dict `:` type($result)";
}

//===----------------------------------------------------------------------===//
// Primitives
//===----------------------------------------------------------------------===//

class Primitive<string mnemonic, dag operands, string format, string types,
                list<Trait> traits = []>
    : Hr_Op<mnemonic, !listconcat([Pure, PrimitiveOp], traits)> {
  let arguments = !con(operands, (ins Variadic<Index>:$sizes));
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat =
      format # " (`sizes` `(` $sizes^ `)`)? attr-dict `:` " # types # " type($result)";

  // The evaluator's rule for the op.
  string kind = !subst("Op", "", NAME);
  let extraClassDeclaration =
      "static constexpr auto kind = ::headrace::PrimitiveKind::" # kind # ";";
}

defvar fromInput = "type($input) `->`";
defvar fromInputs = "`(` type($inputs) `)` `->`";
defvar segments = [AttrSizedOperandSegments];

def ElementwiseOp : Primitive<"elementwise",
    (ins FunctionAttr:$function, Variadic<AnyRankedTensor>:$inputs, UnitAttr:$relu),
    "custom<Case>($function) `(` $inputs `)`", fromInputs, segments> {
  let summary = "Applies a row of the function table to operands of one shape";
  let description = [{
    There are as many inputs as `function` takes, and they have the result's shape: nothing
    broadcasts implicitly. They have one element type, which the function takes, except that the
    first input of `select` is boolean. The result has that type too, but a comparison gives
    booleans, `cast` any numbers or booleans, and `bitcast` any numbers of the same size.

    Integer division by zero is an error, and so is a negative integer power.

    `relu` marks a `max` with zero that the model wrote as a ReLU. Only such a one is exported as a
    ReLU, which another runtime may fuse into a kernel with its own rules for NaN.
  }];
}

def ReduceOp : Primitive<"reduce",
    (ins FunctionAttr:$function, AnyRankedTensor:$input, DenseI64ArrayAttr:$axes),
    "custom<Case>($function) $input `axes` $axes", fromInput> {
  let summary = "Combines the elements along some axes";
  let description = [{
    `function` is `add`, `mul`, `max`, `min`, `and` or `or`, and takes the input's element type,
    which is also the result's. `axes` ascend, and the result has the input's other dimensions.
    With no elements to combine it gives the function's identity. `max` and `min` give NaN if any
    element is NaN.
  }];
}

def ContractOp : Primitive<"contract",
    (ins AnyRankedTensor:$lhs, AnyRankedTensor:$rhs, DenseI64ArrayAttr:$lhs_labels,
         DenseI64ArrayAttr:$rhs_labels, OptionalAttr<ScheduleAttr>:$schedule,
         OptionalAttr<PanelsAttr>:$packed),
    "$lhs $lhs_labels `,` (`packed` $packed^)? $rhs $rhs_labels",
    "type($lhs) `,` type($rhs) `->`", [ScheduledOp]> {
  let summary = "A sum of products over one axis";
  let description = [{
    Each axis of an operand has a label. A label below the result's rank is that axis of the
    result; the label equal to the rank is summed over, and both operands have it. A matrix
    product is `%a [0, 2], %b [2, 1]`.

    No operand has a label twice, and each axis of the result is in an operand. Axes with one label
    have one size. The operands and the result are numbers of one type, until the CPU's
    `narrow-operands` gives the left one 8 or 16 bits.

    A `packed` right operand has been laid out as panels, and keeps the labels that it had before.
  }];
  let builders = [
    OpBuilder<(ins "::mlir::Type":$type, "::mlir::Value":$lhs, "::mlir::Value":$rhs,
                   "::llvm::ArrayRef<int64_t>":$lhsLabels, "::llvm::ArrayRef<int64_t>":$rhsLabels,
                   "::mlir::ValueRange":$sizes), [{
      build($_builder, $_state, type, lhs, rhs, lhsLabels, rhsLabels, /*schedule=*/nullptr,
            /*packed=*/nullptr, sizes);
    }]>,
  ];
}

def ConvolveOp : Primitive<"convolve",
    (ins AnyRankedTensor:$input, AnyRankedTensor:$filter, Variadic<Index>:$padding,
         DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations, I64Attr:$groups,
         DenseI64ArrayAttr:$window, UnitAttr:$inside, OptionalAttr<ScheduleAttr>:$schedule,
         OptionalAttr<PanelsAttr>:$packed),
    [{$input `,` (`packed` $packed^)? $filter `window` $window `strides` $strides
      `dilations` $dilations `groups` $groups `padding` `(` $padding `)` (`inside` $inside^)?}],
    "type($input) `,` type($filter) `->`", !listconcat(segments, [ScheduledOp])> {
  let summary = "Correlates [batch, positions..., channels] with [window..., channels, features]";
  let description = [{
    `padding` zeros come before each axis of positions, and as many after it as the result's size
    needs; with `inside`, no window reaches any. Channels and features are split into `groups`,
    and the filter has the channels of one group.

    The result is [batch, positions..., features]. `window`, `strides`, `dilations` and `padding`
    have an entry for each axis of positions, and strides and dilations are positive. The operands
    and the result are numbers of one type, with the exception that `hr.contract` has.
  }];
  let builders = [
    OpBuilder<(ins "::mlir::Type":$type, "::mlir::Value":$input, "::mlir::Value":$filter,
                   "::mlir::ValueRange":$padding, "::llvm::ArrayRef<int64_t>":$strides,
                   "::llvm::ArrayRef<int64_t>":$dilations, "uint64_t":$groups,
                   "::llvm::ArrayRef<int64_t>":$window, "bool":$inside,
                   "::mlir::ValueRange":$sizes), [{
      build($_builder, $_state, type, input, filter, padding, strides, dilations, groups, window,
            inside, /*schedule=*/nullptr, /*packed=*/nullptr, sizes);
    }]>,
  ];
}

def PoolOp : Primitive<"pool",
    (ins FunctionAttr:$function, AnyRankedTensor:$input, Variadic<Index>:$padding,
         DenseI64ArrayAttr:$window, DenseI64ArrayAttr:$strides),
    "custom<Case>($function) $input `window` $window `strides` $strides `padding` `(` $padding `)`",
    fromInput, segments> {
  let summary = "Combines each window of [batch, positions..., channels], leaving out padding";
  let description = [{
    `function` is one that `hr.reduce` takes. Unlike there, `max` passes over NaN: a window with
    nothing else gives minus infinity.

    The result has the input's batch, channels and element type. `window`, `strides` and `padding`
    have an entry for each axis of positions, and strides are positive. `padding` comes before each
    such axis, and as much after it as the result's size needs.
  }];
}

def TransposeOp : Primitive<"transpose",
    (ins AnyRankedTensor:$input, DenseI64ArrayAttr:$permutation), "$input $permutation", fromInput> {
  let summary = "Axis i of the result is axis `permutation[i]` of the input";
  let description = [{
    `permutation` has each axis of the input once. The element type stays.
  }];
}

def ReshapeOp : Primitive<"reshape", (ins AnyRankedTensor:$input), "$input", fromInput> {
  let summary = "The same elements in the same order";
  let description = [{
    The order is row-major. The result has as many elements as the input, of the same type.
  }];
}

def BroadcastOp : Primitive<"broadcast",
    (ins AnyRankedTensor:$input, DenseI64ArrayAttr:$axes,
         DefaultValuedOptionalAttr<DenseI64ArrayAttr, "{}">:$stretched),
    "$input `axes` $axes (`stretched` $stretched^)?", fromInput> {
  let summary = "Repeats the input, whose axis i is axis `axes[i]` of the result";
  let description = [{
    `axes` ascend, and there is one for each axis of the input. The input's sizes are the result's,
    except that the axes of the input that are listed in `stretched` may turn out to be 1. The
    element type stays.
  }];
}

def SliceOp : Primitive<"slice",
    (ins AnyRankedTensor:$input, Variadic<Index>:$starts, DenseI64ArrayAttr:$strides),
    "$input `starts` `(` $starts `)` `strides` $strides", fromInput, segments> {
  let summary = "Takes every stride-th element from each start; a stride may be negative";
  let description = [{
    `starts` and `strides` have an entry for each axis, and the result's sizes say how many elements
    to take. All of those lie inside the input; whoever builds the op has checked that. The rank and
    the element type stay.
  }];
}

def PadOp : Primitive<"pad",
    (ins AnyRankedTensor:$input, AnyRankedTensor:$value, Variadic<Index>:$before),
    "$input `,` $value `before` `(` $before `)`", "type($input) `,` type($value) `->`", segments> {
  let summary = "Surrounds the input with a scalar";
  let description = [{
    Along each axis come `before` copies of `value`, then the input, then as many copies as the
    result's size needs. Neither amount is negative. `value` has rank 0 and the input's element type.
  }];
}

def ConcatOp : Primitive<"concat", (ins Variadic<AnyRankedTensor>:$inputs, I64Attr:$axis),
    "`(` $inputs `)` `axis` $axis", fromInputs, segments> {
  let summary = "Joins its operands along one axis";
  let description = [{
    There is at least one input. All have one rank and element type, and the same sizes but along
    `axis`, where the result has their sum.
  }];
}

def GatherOp : Primitive<"gather",
    (ins AnyRankedTensor:$input, AnyRankedTensor:$indices, I64Attr:$axis, I64Attr:$batch_axes),
    "$input `,` $indices `axis` $axis `batch_axes` $batch_axes",
    "type($input) `,` type($indices) `->`"> {
  let summary = "Picks along one axis; an index out of range is an error";
  let description = [{
    The result has the input's shape, with `axis` replaced by the shape of the indices. The first
    `batch_axes` axes of the input and the indices correspond: they have the same sizes, come before
    `axis`, and are in the result once. The indices are signed integers.
  }];
}

def UpdateSliceOp : Primitive<"update_slice",
    (ins AnyRankedTensor:$input, AnyRankedTensor:$update, Variadic<Index>:$starts),
    "$input `,` $update `starts` `(` $starts `)`", "type($input) `,` type($update) `->`",
    segments> {
  let summary = "The input with one block replaced";
  let description = [{
    `update` has the input's rank and element type, and goes at `starts`, which has an entry for
    each axis. It lies inside the result; whoever builds the op has checked that. The result has the
    input's shape, but it may be longer along its first axis, and has zeros there.
  }];
}

def ScatterOp : Primitive<"scatter",
    (ins FunctionAttr:$function, AnyRankedTensor:$input, AnyRankedTensor:$indices,
         AnyRankedTensor:$updates, UnitAttr:$skips_negative),
    [{custom<Case>($function) $input `,` $indices `,` $updates
      (`skips_negative` $skips_negative^)?}],
    "type($input) `,` type($indices) `,` type($updates) `->`"> {
  let summary = "Combines row i of the updates into row `indices[i]` of the input, in order";
  let description = [{
    `function` takes two operands of the input's element type and gives that type; or it is `cast`,
    which replaces the row. An index out of range is an error, unless it is negative and those are
    skipped.

    The indices are a vector of signed integers, and the updates have a row for each, shaped as the
    input's rows are. The result has the input's type.
  }];
}

def ScanOp : Primitive<"scan",
    (ins FunctionAttr:$function, AnyRankedTensor:$input, I64Attr:$axis),
    "custom<Case>($function) $input `axis` $axis", fromInput> {
  let summary = "Combines each element with all those before it along one axis";
  let description = [{
    `function` is one that `hr.reduce` takes. Element i along `axis` combines the elements 0 to i.
    The result has the input's type.
  }];
}

def SortOp : Primitive<"sort", (ins AnyRankedTensor:$input), "$input", fromInput> {
  let summary = "The positions of each row's largest elements, from the largest down";
  let description = [{
    A row lies along the last axis, and holds integers or real numbers. The result is `i32` and has
    the input's shape, but its rows may be shorter. Equal elements keep their order.
  }];
}

def RandomBitsOp : Primitive<"random_bits", (ins AnyRankedTensor:$key, AnyRankedTensor:$counter),
    "$key `,` $counter", "type($key) `,` type($counter) `->`"> {
  let summary = "Philox4x32-10: row i of the result is the four words for `counter` + i";
  let description = [{
    `key` is one `ui64`, and `counter` two. The result is [rows, 4] of `ui32`. For several runs of
    rows, `counter` is [runs, 2], and the result [runs, rows, 4].
  }];
}

def IotaOp : Primitive<"iota", (ins), "", ""> {
  let summary = "The vector 0, 1, 2 and so on";
  let description = [{
    The result is a vector of integers.
  }];
}

def FromSizesOp : Primitive<"from_sizes", (ins Variadic<Index>:$values), "`(` $values `)`", "",
                            segments> {
  let summary = "Sizes as a tensor of integers";
  let description = [{
    The result holds integers or booleans, and `values` are its elements in row-major order.
  }];
}

def PackOp : Primitive<"pack",
    (ins AnyRankedTensor:$input, Optional<AnyRankedTensor>:$scales, PanelsAttr:$layout),
    "`(` $input (`,` $scales^)? `)` `as` $layout",
    "`(` type($input) (`,` type($scales)^)? `)` `->`", segments> {
  let summary = "Lays out [matrices, depth, columns] as the panels that a matmul kernel reads";
  let description = [{
    `scales`, of [matrices * columns], multiply the columns on the way. If the layout's encoding has
    groups, they are stored instead: [matrices, groups, 1, columns] in float32, or 2 with the offsets.
  }];
  let hasVerifier = 1;
}

def WinogradFilterOp : Primitive<"winograd_filter",
    (ins AnyRankedTensor:$taps, AnyRankedTensor:$scales, AnyRankedTensor:$coefficients,
         PanelsAttr:$layout),
    "`(` $taps `,` $scales `,` $coefficients `)` `as` $layout",
    "`(` type($taps) `,` type($scales) `,` type($coefficients) `)` `->`"> {
  let summary = "Applies Winograd's filter transform to a 3x3 filter, and packs the result";
  let description = [{
    `taps` is [9, channels, features]. Matrix i of the result is the sum over t of
    `coefficients[i, t] * taps[t]`, with each feature multiplied by its element of `scales`.
  }];
  let kind = "Pack";
  let hasVerifier = 1;
}
