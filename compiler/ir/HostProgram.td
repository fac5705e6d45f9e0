// What runs the primitives: control flow, state, meshes, groups, buffers and launches.

//===----------------------------------------------------------------------===//
// The host program. Its ops work on tensors, and later on buffers. Each `?` in the type of a
// result or of a region's argument is a new symbol.
//===----------------------------------------------------------------------===//

def HostOp : Hr_Op<"host", [DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Runs a host op's kernel";
  let description = [{
    `kernel` names a host kernel of the runtime, and `settings` are that kernel's attributes. It
    `reads` or `writes` state that outlives it, such as a table. Inputs and results are ranked.
  }];
  let arguments = (ins StrAttr:$kernel, Variadic<AnyShaped>:$inputs, DictionaryAttr:$settings,
                       UnitAttr:$reads, UnitAttr:$writes);
  let results = (outs Variadic<AnyShaped>:$results);
  let assemblyFormat = [{
    $kernel `(` $inputs `)` $settings (`reads` $reads^)? (`writes` $writes^)? attr-dict `:`
    functional-type($inputs, $results)
  }];
  let hasVerifier = 1;
}

def BranchOp : Hr_Op<"branch", [RecursiveMemoryEffects, SingleBlock, NoRegionArguments]> {
  let summary = "Runs the region that `selector` numbers, or the last if there is no such one";
  let description = [{
    There is at least one region, and each yields values that fit the results. An `assertion` has two
    regions and no results, and its first region does nothing but fail.
  }];
  let arguments = (ins Index:$selector, UnitAttr:$assertion);
  let results = (outs Variadic<AnyType>:$results);
  let regions = (region VariadicRegion<SizedRegion<1>>:$cases);
  let assemblyFormat =
      "(`assertion` $assertion^)? $selector (`->` type($results)^)? attr-dict-with-keyword $cases";
  let hasRegionVerifier = 1;
}

def LoopOp : Hr_Op<"loop", [RecursiveMemoryEffects, SingleBlock]> {
  let summary = "Runs `step` on the carried values for as long as `test` yields other than 0";
  let description = [{
    A carried value is a tensor or a size. The results, the initial values, the arguments of both
    regions and what `step` yields all fit each other: they differ at most in which sizes are `?`.
    `test` yields one `index`.
  }];
  let arguments = (ins Variadic<AnyType>:$initial);
  let results = (outs Variadic<AnyType>:$results);
  let regions = (region SizedRegion<1>:$test, SizedRegion<1>:$step);
  let assemblyFormat = [{
    `(` $initial `)` `:` functional-type($initial, $results) attr-dict-with-keyword
    `test` $test `step` $step
  }];
  let hasRegionVerifier = 1;
}

def ReadVariableOp : Hr_Op<"read_variable", [MemoryEffects<[MemRead]>]> {
  let summary = "The value that a variable has now, which no later write changes";
  let description = [{
    The result is ranked. Reading a variable that has no value is an error.
  }];
  let arguments = (ins StrAttr:$variable);
  let results = (outs AnyShaped:$result);
  let assemblyFormat = "$variable attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def WriteVariableOp : Hr_Op<"write_variable", [MemoryEffects<[MemWrite]>]> {
  let summary = "Gives a variable a new value";
  let description = [{
    The value is ranked. With `in_place`, it is a buffer that took over the variable's own memory,
    or one that is copied into that memory, such as a constant.
  }];
  let arguments = (ins StrAttr:$variable, AnyShaped:$value, UnitAttr:$in_place);
  let assemblyFormat = "$variable `,` $value (`in_place` $in_place^)? attr-dict `:` type($value)";
  let hasVerifier = 1;
}

def BundleOp : Hr_Op<"bundle", [Pure]> {
  let summary = "A variant, such as a list, as the tensors that it is made of";
  let description = [{
    Exists only while a front end splits its ops into primitives. `kind` says what the variant is,
    and the result is a scalar of the variant type.
  }];
  let arguments = (ins StrAttr:$kind, Variadic<AnyType>:$parts, OptionalAttr<AnyAttr>:$detail);
  let results = (outs AnyRankedTensor:$result);
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// The mesh. A mesh is its place in the module's `hr.meshes`, and an axis its place in the mesh.
// Joint axes, such as a+b, are numbered after those.
//===----------------------------------------------------------------------===//

def LayoutOp : Hr_Op<"layout", [Pure]> {
  let summary = "The same values, laid out as a user has asked";
  let description = [{
    `axes` has for each dimension an axis, -1 for none, or -2 to leave it to the compiler. With
    `like`, which has the input's rank, the mesh and the layout are that tensor's instead. The
    result fits the input.
  }];
  let arguments = (ins AnyRankedTensor:$input, Optional<AnyRankedTensor>:$like, I32Attr:$mesh,
                       DenseI32ArrayAttr:$axes);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    $input (`like` $like^ `:` type($like))? `mesh` $mesh $axes attr-dict `:` type($input) `->`
    type($result)
  }];
  let hasVerifier = 1;
}

def TilingOp : Hr_Op<"tiling", [MemoryEffects<[MemWrite]>]> {
  let summary = "Declares a way to shard a dimension that a reshape has merged from several";
  let description = [{
    The dimension is taken as several of `sizes`, from the outermost, and `axes` has an axis or -1
    for each. A layout names the tiling by `number`, in place of an axis. It exists only between
    `propagate-layouts` and `partition`.
  }];
  let arguments = (ins I32Attr:$number, Variadic<Index>:$sizes, DenseI32ArrayAttr:$axes);
  let assemblyFormat = "$number `is` `(` $sizes `)` `on` $axes attr-dict";
  let hasVerifier = 1;
}

def CoordinateOp : Hr_Op<"coordinate", [Pure]> {
  let summary = "The device's position along an axis: a symbol that is known on entry";
  let description = [{
    Neither `mesh` nor `axis` is negative, and the module has that mesh.
  }];
  let arguments = (ins I32Attr:$mesh, I32Attr:$axis);
  let results = (outs Index:$result);
  let assemblyFormat = "`mesh` $mesh `axis` $axis attr-dict";
  let hasVerifier = 1;
}

def CollectiveOp : Hr_Op<"collective",
                         [AttrSizedOperandSegments, DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Communicates among the devices that differ only along `axes` of a mesh";
  let description = [{
    `AllReduce` combines each input with `function`, and gives all members the same bits.

    `AllGather`, `AllToAll`, `Halo` and `ReduceScatter` move blocks of one input along one axis, and
    their `range` is a size, a step and an offset. Member m's input is block m of dimension
    `source_dim`, which has that size in all; for `ReduceScatter`, the whole is the inputs combined
    with `function` instead. Its result is the part of the whole that starts at m * step + offset in
    dimension `target_dim`, with zeros where that lies outside.

    `Transfer` takes one input that has `source_layout` on `mesh`, and gives it `target_layout` on
    `target_mesh`, or on every device if that is -1. A layout that is left out is unsharded.

    `Lookup` and `Route` serve a table whose rows lie along one axis, in blocks of the step. `Lookup`
    takes a block and numbers of rows, and gives those rows. `Route` takes numbers and a row for
    each, and brings each pair to the member that has that row. Its results have room for all that
    arrives, and the numbers are then within the block.

    `OwnBlock` gives the device's block, in `target_layout`, of an argument that is local.

    On tensors there are results, and `sizes` has one size for each `?` in their types. Without
    any, those are the inputs' sizes. On buffers there is an output for each instead, and with
    `overlaps` the op only starts the collective. `cause` says why the op is there, for reports.
    `for_output` marks the steps that gather an output, and `fetches` the last of them, whose result
    only the caller needs.
  }];
  let arguments = (ins CollectiveKindAttr:$kind, Variadic<AnyShaped>:$inputs,
                       Variadic<AnyMemRef>:$outputs, Variadic<Index>:$range, Variadic<Index>:$sizes,
                       I32Attr:$mesh, DenseI32ArrayAttr:$axes,
                       StrAttr:$cause, OptionalAttr<FunctionAttr>:$function,
                       DefaultValuedOptionalAttr<I32Attr, "0">:$source_dim,
                       DefaultValuedOptionalAttr<I32Attr, "0">:$target_dim,
                       DefaultValuedOptionalAttr<I32Attr, "0">:$target_mesh,
                       OptionalAttr<DenseI32ArrayAttr>:$source_layout,
                       OptionalAttr<DenseI32ArrayAttr>:$target_layout, UnitAttr:$for_output,
                       UnitAttr:$fetches, UnitAttr:$overlaps);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let builders = [
    OpBuilder<(ins "::mlir::TypeRange":$types, "::headrace::format::CollectiveKind":$kind,
                   "::mlir::ValueRange":$inputs, "int32_t":$mesh, "::llvm::ArrayRef<int32_t>":$axes,
                   "::llvm::StringRef":$cause)>,
  ];
  let assemblyFormat = [{
    custom<Case>($kind) (custom<OptionalCase>($function)^)? `(` $inputs `:` type($inputs) `)`
    (`outs` `(` $outputs^ `:` type($outputs) `)`)?
    `mesh` $mesh $axes (`range` `(` $range^ `)`)? (`sizes` `(` $sizes^ `)`)? `for` $cause attr-dict
    (`->` type($results)^)?
  }];
  let hasVerifier = 1;
}

def AwaitOp : Hr_Op<"await", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Finishes a collective that `overlaps` other work";
  let description = [{
    `buffers` are the collective's outputs and then its inputs. It has started earlier in the same
    block, and nothing in between touches the outputs or changes the inputs.
  }];
  let arguments = (ins Variadic<AnyMemRef>:$buffers);
  let assemblyFormat = "$buffers attr-dict `:` type($buffers)";
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Groups, buffers and launches
//===----------------------------------------------------------------------===//

def YieldOp : Hr_Op<"yield",
                    [Pure, Terminator, ParentOneOf<["ClusterOp", "FusionOp", "BranchOp", "LoopOp"]>]> {
  let summary = "Gives a region its results";
  let description = [{
    Ends each region of a cluster, a fusion, a branch or a loop. That op says what it must yield.
  }];
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "($values^ `:` type($values))? attr-dict";
}

def ClusterOp : Hr_Op<"cluster", [RecursiveMemoryEffects, SingleBlock, NoRegionArguments]> {
  let summary = "Primitives that are compiled, with no host op between them";
  let description = [{
    They use values from outside directly. The region yields values that fit the results.
  }];
  let results = (outs Variadic<AnyType>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "(`->` type($results)^)? attr-dict-with-keyword $region";
  let hasRegionVerifier = 1;
}

def FusionOp : Hr_Op<"fusion", [RecursiveMemoryEffects, SingleBlock, NoRegionArguments]> {
  let summary = "Primitives that become one kernel";
  let description = [{
    They use values from outside directly, and the region yields values that fit the results. It has
    no op of the host program.

    `kind` names the generator that lowers it. A fusion of the kind `bands` holds other fusions,
    its stages, which take turns to produce `band_lines` lines of the result at a time. One of the
    kind `attention` holds two matmuls and the softmax between them, and its lines are queries.
  }];
  let arguments = (ins KernelKindAttr:$kind,
                       OptionalAttr<ConfinedAttr<I64Attr, [IntPositive]>>:$band_lines);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$kind (`of` $band_lines^ `lines`)? attr-dict `:` type($results) $region";
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
}

def LaunchOp : Hr_Op<"launch", [AttrSizedOperandSegments]> {
  let summary = "Runs a kernel on its inputs, outputs and sizes, in that order";
  let description = [{
    On tensors, the outputs only give shapes, and there is a result that fits each. On buffers there
    is no result. `failures` has the message for each `hr.kernel_check` number in the kernel.
    `cycles`, `flops` and `bytes` (read and written) are estimates.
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
  let hasVerifier = 1;
}

def EvaluateOp : Hr_Op<"evaluate", [AttrSizedOperandSegments]> {
  let summary = "Runs a primitive on buffers, with the reference evaluator";
  let description = [{
    `kind`, `function` and `integers` are the primitive as a Program stores it: `integers` has an
    array of `i64` for each of its integer attributes. `reason` says why no kernel computes it. For
    an update of a slice or a scatter, `output` may be the first input.
  }];
  let arguments = (ins PrimitiveKindAttr:$kind, FunctionAttr:$function, ArrayAttr:$integers,
                       StrAttr:$reason, Variadic<AnyMemRef>:$inputs, AnyMemRef:$output,
                       Variadic<Index>:$parameters);
  let assemblyFormat = [{
    (`ins` `(` $inputs^ `:` type($inputs) `)`)? `outs` `(` $output `:` type($output) `)`
    (`parameters` `(` $parameters^ `)`)? attr-dict
  }];
  let hasVerifier = 1;
}

def ViewOp : Hr_Op<"view", [Pure]> {
  let summary = "The whole of a buffer, under another shape";
  let description = [{
    The result has as many elements as the source, of the same type. `sizes` has one size for each
    `?` in its type.
  }];
  let arguments = (ins AnyMemRef:$source, Variadic<Index>:$sizes);
  let results = (outs AnyMemRef:$result);
  let assemblyFormat =
      "$source (`sizes` `(` $sizes^ `)`)? attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

def CloneOp : Hr_Op<"clone", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "A buffer that nothing shares, which starts as `source` does and goes on with zeros";
  let description = [{
    With `reuse`, it is the source's own memory if no other buffer shares that when this runs; a
    `variable` that is about to get the new buffer may. With `discard`, its contents do not matter.
    `sizes` has one size for each `?` in the result's type.
  }];
  let arguments = (ins AnyMemRef:$source, Variadic<Index>:$sizes, UnitAttr:$reuse,
                       UnitAttr:$discard, OptionalAttr<StrAttr>:$variable);
  let results = (outs AnyMemRef:$result);
  let assemblyFormat = [{
    $source (`sizes` `(` $sizes^ `)`)? (`reuse` $reuse^)? (`discard` $discard^)?
    (`variable` $variable^)? attr-dict `:` type($source) `->` type($result)
  }];
  let hasVerifier = 1;
}

def LoadConstantOp : Hr_Op<"load_constant", [Pure]> {
  let summary = "A buffer with a tensor that is computed once, when the model loads";
  let description = [{
    The buffer has the tensor's shape and element type.
  }];
  let arguments = (ins AnyStaticShapeTensor:$value);
  let results = (outs AnyMemRef:$result);
  let assemblyFormat = "$value attr-dict `:` type($value) `->` type($result)";
  let hasVerifier = 1;
}
