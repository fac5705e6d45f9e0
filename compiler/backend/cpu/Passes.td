include "compiler/ir/PassBase.td"

//===----------------------------------------------------------------------===//
// schedule/
//===----------------------------------------------------------------------===//

def PrepareMatmuls : FunctionPass<"prepare-matmuls"> {
  let summary = "Put matmuls and convolutions in the form that their kernels take";
  let description = [{
    The operands of a contraction are swapped if need be, so that the result's last axis comes from
    the right one. A depthwise convolution with several features for each channel gets its channels
    repeated. A convolution of at most 8 channels gets its padding in memory, which makes each row
    of its window one contiguous run. One with too few features to fill a vector becomes a depthwise
    convolution and a sum of the channels, for each feature.
  }];
}

def NarrowOperands : FunctionPass<"narrow-operands"> {
  let summary = "Let products read 8-bit operands that the graph widens first";
  let description = [{
    An int32 product of widened 8-bit codes and known int8 weights gets the codes themselves as its
    left operand, in the type that the target's dot product takes: unsigned or signed bytes, or 16-bit
    integers where bytes could saturate. The channels are padded to fill 32 bits, and a zero point is
    taken off the sums afterwards. A depthwise convolution of codes sums them in float32, which is
    exact for its few taps.

    In a float32 product of narrow weights, a scale for each column moves from the weights to the
    result, and 4-bit weights get a left operand of widened 16-bit integers as it was.
  }];
}

def SelectSchedules : FunctionPass<"select-schedules"> {
  let summary = "Choose the algorithm, tile, blocks and packing of each matmul and convolution";
  let description = [{
    The cost models run here, on the op's shape and the target's costs, and their result becomes the
    op's `#hr.schedule`. Later passes read that, and the verifier checks that it fits the op and its
    packed operand. An op that already has a schedule keeps it, so you can edit one in a dump and
    resume from there.

    The layout of packed weights depends on no size that varies between calls, so all variants share
    one copy. Convolutions with one filter all get the same Winograd patch, or none.
  }];
  let options = [
    Option<"batchVaries", "batch-varies", "bool", "false",
           "Other variants may have other batches, so choose Winograd's patch for any">,
    Option<"imagesVary", "images-vary", "bool", "false", "Likewise for the sizes of images">,
  ];
}

def ApplySchedules : FunctionPass<"apply-schedules"> {
  let summary = "Pack weights, and rewrite matmuls as reductions, where their schedules say so";
  let description = [{
    Weights that are known at load go through `hr.pack` or `hr.winograd_filter`, which run once and
    also apply a scale that was folded into the weights. Of weights with an `#hr.encoding`, only the
    codes are packed. A right operand that a loop does not change
    is packed before that loop. A matmul with the algorithm `reduction` becomes a multiply and an
    `hr.reduce`. This pass makes no choice of its own.
  }];
}

def GatherFromPanels : FunctionPass<"gather-from-panels"> {
  let summary = "Gather from the packed form of a table that a matmul also multiplies by";
  let description = [{
    If gathers are all that read a large matrix during a call, and `hr.pack` has laid it out for a
    matmul, they find its elements in those panels. A tied embedding is then in memory once. The
    indices are checked against the table's own size, as before.
  }];
}

//===----------------------------------------------------------------------===//
// fusion/
//===----------------------------------------------------------------------===//

def FuseAttention : FunctionPass<"fuse-attention"> {
  let summary = "Group two matmuls and the softmax between them, so that no scores are stored";
  let description = [{
    The group is an `hr.fusion` of the kind `attention`, with any elementwise ops before and after
    the softmax. It gets a copy of the ops that compute its masks and biases, so that those are not
    stored for each query and key either. The pass also schedules both matmuls, whose tiles have
    queries for columns: the first has keys for rows, and the second features.

    Attention stays as it is if something else uses its scores or weights, if its keys or values
    are frozen, or if it has at most four queries.
  }];
}

def SplitReductions : FunctionPass<"split-reductions"> {
  let summary = "Reduce a large tensor to a few numbers in two steps, so that threads share the first";
  let description = [{
    Threads divide a reduction by its results, so one with a single result would run on one thread.
    If it has several reduced axes and may have over 65,536 elements, the first step keeps the
    outermost of them, and the second reduces that.
  }];
}

def FusePrimitives : FunctionPass<"fuse-primitives"> {
  let summary = "Group each cluster's primitives into kernels";
  let description = [{
    Each group is an `hr.fusion`, whose kind names the generator that will lower it. A matmul takes
    the elementwise ops after it, and writes its part of a concatenation in place. Cheap producers
    are recomputed in their consumers, but a costly one never is under a broadcast. Elementwise
    groups over the same elements become one with several results.

    A chain of groups with large intermediate results becomes a fusion of the kind `bands`, which
    runs them in turn on a few lines at a time. It records that number of lines, and the schedule of
    each matmul in it is refitted to the rows of one band. If the length of a line is unknown, the
    number is an upper bound, and the kernel takes as many as fit the cache.
  }];
}

//===----------------------------------------------------------------------===//
// kernels/
//===----------------------------------------------------------------------===//

def OutlineKernels : ModulePass<"outline-kernels"> {
  let summary = "Lower each fusion to a function on flat buffers, and launch that";
  let description = [{
    Elementwise ops and reductions become `linalg.generic` ops, which later passes tile. Matmuls,
    convolutions and pools get their final loops and vectors at once, with a `linalg.generic` for
    the epilogue. The fusion is replaced by an `hr.launch`, with estimates of its cost. A kernel
    names no node and no weight, so equal fusions share one function.
  }];
}

//===----------------------------------------------------------------------===//
// buffers/
//===----------------------------------------------------------------------===//

def AssignBuffers : ModulePass<"assign-buffers"> {
  let summary = "Give each tensor between kernels a buffer, freed after its last use";
  let description = [{
    Clusters are dissolved, a reshape becomes a view, and a primitive that is in no kernel becomes
    an `hr.evaluate`. Each result of the function is copied to a buffer of its own, which the caller
    will own. The passes that follow remove most of these copies and allocations.
  }];
}

def AliasVariables : ModulePass<"alias-variables"> {
  let summary = "Compute a variable's new value in the memory of its old one";
  let description = [{
    This needs a kernel that no longer reads an element of the old value once it has written the
    new one, and no read of the variable or check between that kernel and the write. The
    allocation becomes an `hr.clone` with `reuse`, which still takes new memory if another buffer
    shares the old value when it runs. This works alike in a branch or a loop that writes the
    variable. The write is marked `in_place` if nothing else in the function can share that memory.
  }];
}

def ForwardBuffers : ModulePass<"forward-buffers"> {
  let summary = "Let an elementwise kernel write its result over an input that dies there";
  let description = [{
    The input must be a temporary that is freed after the launch, and the kernel must read each of
    its elements only to compute the same element of the result. This saves an allocation, and the
    result goes to memory that is in the cache already.
  }];
}

def RemoveCopies : FunctionPass<"remove-copies"> {
  let summary = "Use a buffer in place of its copy, when it is freed right after copying";
  let description = [{
    This removes the copies that `assign-buffers` makes of results and of tensors that are updated
    in place. If a variable or a loop may share the source, only the running program can tell. The
    `hr.clone` then stays, marked `reuse`, and copies only if it must.
  }];
}

def OverlapCollectives : FunctionPass<"overlap-collectives"> {
  let summary = "Let kernels run between the start of a collective and its end";
  let description = [{
    A collective that a kernel does not depend on is marked `overlaps`, and an `hr.await` finishes it
    before the first op that needs it. Its buffers are freed after that. At most four are under way
    at a time, and at most one reduce-scatter.
  }];
}

//===----------------------------------------------------------------------===//
// loops/
//===----------------------------------------------------------------------===//

def LegalizeBooleans : FunctionPass<"legalize-booleans"> {
  let summary = "Keep a kernel's booleans in memory as bytes";
  let description = [{
    LLVM stores a vector of `i1` as bits, but a tensor has a byte for each boolean. Buffers of `i1`
    become buffers of `i8`, with a comparison after each load and an extension before each store.
  }];
}

def ScalarizeOperands : FunctionPass<"scalarize-operands"> {
  let summary = "Load a linalg op's rank-0 inputs once, before it";
  let description = [{
    The op's body then uses the scalar directly. LLVM cannot move such a load out of the loop
    itself, since for all it knows an output may alias the input.
  }];
}

def TileReductions : FunctionPass<"tile-reductions"> {
  let summary = "Tile reductions, together with the ops that feed them and use them";
  let description = [{
    All the linalg ops of a reduction kernel move into one parallel loop over its results, so a
    softmax finishes a few rows while they are in the cache. Along a row, each lane keeps a partial
    result, and the lanes are combined at the end. Down columns, vectors run across the results.
    Rows of up to 8 elements go several to a tile.
    Long float32 sums are added in blocks, with float64 totals. A size of 0 follows the target.
  }];
  let options = [
    Option<"vectorSize", "vector-size", "int64_t", "0", "Lanes in a row's partial results">,
    Option<"tileSize1d", "tile-size-1d", "int64_t", "0", "Elements of a row in one step">,
    ListOption<"tileSizes2d", "tile-sizes-2d", "int64_t",
               "Rows and columns in one step of a column reduction">,
  ];
}

def FuseFills : FunctionPass<"fuse-fills"> {
  let summary = "Initialize each tile's accumulators inside the tile loop";
  let description = [{
    A reduction starts with a `linalg.fill` of its whole result. Where each iteration of the
    parallel loop has a slice of that buffer to itself, it now fills its own slice. Threads can then
    share the loop without waiting for the fill.
  }];
}

def PlaceTemporaries : FunctionPass<"place-temporaries"> {
  let summary = "Shrink a kernel's temporaries to one tile, on the stack or in scratch memory";
  let description = [{
    If each iteration of the parallel loop uses only its own slice of a temporary, all of them
    reuse the first slice. A small temporary then goes on the stack, where LLVM may keep it in
    registers, and any other in the thread's `hr.scratch`. Afterwards a kernel allocates nothing.
  }];
}

def TileElementwise : FunctionPass<"tile-elementwise"> {
  let summary = "Tile the innermost dimension of all-parallel ops";
  let description = [{
    A tile has enough vectors to hide their latencies, and is marked `hr.tile` for the vectorizer.
    An op at the top of its kernel also gets a parallel loop. If an input is contiguous along
    another dimension than the result, the tiles are squares, to be transposed in registers. If the
    rows are shorter than a vector, a tile has several.
  }];
  let options = [
    Option<"tileSize", "tile-size", "int64_t", "0", "Elements in one step; 0 follows the CPU">,
  ];
}

def PeelLoops : FunctionPass<"peel-loops"> {
  let summary = "Run a tile loop's full tiles apart from its last, partial one";
  let description = [{
    The extent of a tile is an `affine.min` of the step and what is left. After peeling it is a
    constant in the main loop, so only the remainder needs masks.
  }];
}

def VectorizeTiles : FunctionPass<"vectorize-tiles"> {
  let summary = "Turn each tile into vector ops";
  let description = [{
    The scalar body of each linalg op marked `hr.tile` is rebuilt with a lane for each element. A
    value that is the same in all lanes stays a scalar. A load whose address is linear in the lane
    becomes a vector load, and any other a gather. A partial tile uses masks. A *flat* tile, of
    short rows that lie close together, is one vector, which shuffles fill and reduce.
  }];
}

def DistributeLoops : FunctionPass<"distribute-loops"> {
  let summary = "Give each task its share of a kernel's parallel loops";
  let description = [{
    The runtime calls a kernel once for each task, and `hr.task` says which call this is. Each
    `scf.parallel` becomes an `scf.for` over that task's contiguous range of the iterations. Tasks
    do not wait for one another, so a kernel whose loops must run in order is not shared.
  }];
}

//===----------------------------------------------------------------------===//
// vector/
//===----------------------------------------------------------------------===//

def LowerMultiReductions : FunctionPass<"lower-multi-reductions"> {
  let summary = "Rewrite vector.multi_reduction as elementwise ops and 1-D reductions";
  let description = [{
    Rows are combined as a tree of elementwise ops, whose branches can run side by side. The lanes
    of a float vector are reduced by halving it repeatedly, since LLVM would add them one by one.
  }];
}

def ApproximateMath : FunctionPass<"approximate-math"> {
  let summary = "Replace functions of floats by polynomials";
  let description = [{
    Functions such as `exp`, `log`, `tanh` and `erf` become inline vector arithmetic, in place of a
    call to libm for each lane. The page on numerics has their error bounds. On a target without
    FMA, `sin`, `cos`, `tan` and `powf` of float64 are left as they are.
  }];
  let options = [
    ListOption<"oplist", "oplist", "std::string", "Functions to replace, or all (the default)">,
  ];
}

def SelectArithmetic : FunctionPass<"select-arithmetic"> {
  let summary = "Fuse multiplies into adds, and spell other arithmetic as the CPU does it best";
  let description = [{
    On a target with FMA, a multiply that is marked as fusable and has one use joins its add. On any
    other, each FMA is split. A maximum or minimum that keeps NaN becomes comparisons and selects,
    unless the target has one instruction for it.
  }];
}

//===----------------------------------------------------------------------===//
// emit/ and native/
//===----------------------------------------------------------------------===//

def EmitVariant : ModulePass<"emit-variant"> {
  let summary = "Turn the function on buffers into the Program's tables, and leave only the kernels";
  let description = [{
    The tables are a FlatBuffer in the module's `hr.variant`. The kernels are dealt out to modules of
    their own, which threads compile side by side.
  }];
  let options = [
    Option<"partOps", "part-ops", "unsigned", "600",
           "How many ops fill a module of kernels. Each module has a fixed cost in LLVM">,
    Option<"plugin", "plugin", "std::string", [{""}], "The PJRT plugin that runs the device's steps">,
  ];
}

def LowerToLlvm : ModulePass<"lower-to-llvm"> {
  let summary = "Give kernels the runtime's calling convention, in the LLVM dialect";
  let description = [{
    Every kernel gets one signature: arrays of buffers and of sizes, its task, the number of tasks,
    and scratch memory. It returns the number of its first failed `hr.kernel_check`, or 0. Upstream's
    conversions lower the rest, and functions that LLVM has no instruction for call libm.
  }];
}

def LinkKernels : ModulePass<"link-kernels"> {
  let summary = "Compile each module of kernels with LLVM, and link them into one shared object";
  let description = [{
    LLVM only cleans up and selects instructions, since the loops are tiled and vectorized already.
    lld runs in the process. The shared object becomes the module's `hr.code`, and no op is left.
  }];
}
