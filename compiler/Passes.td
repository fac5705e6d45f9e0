include "mlir/Pass/PassBase.td"

class ModulePass<string name> : Pass<name, "::mlir::ModuleOp">;
class FunctionPass<string name> : Pass<name, "::mlir::func::FuncOp">;

//===----------------------------------------------------------------------===//
// graph/
//===----------------------------------------------------------------------===//

def InlineCalls : ModulePass<"inline-calls"> {
  let summary = "Replace each call by its function's body";
}

def MergeIfOps : ModulePass<"merge-if-ops"> {
  let summary = "Make one conditional of stateless ones that have the same condition";
}

def FormRegions : ModulePass<"form-regions"> {
  let summary = "Turn If, Case and While into regions, which use values from outside directly";
  let description = [{
    What they only pass on, such as handles and weights, is no longer carried, and what nothing
    needs is dropped.
  }];
}

def DecomposeUpdates : FunctionPass<"decompose-updates"> {
  let summary = "Leave only plain reads and writes on variables, tensor arrays and stacks";
}

def LiftVariables : FunctionPass<"lift-variables"> {
  let summary = "Read each variable once at the start, and write it once at the end";
  let description = [{ In between, conditionals and loops carry its value. }];
}

def FreezeVariables : FunctionPass<"freeze-variables"> {
  let summary = "Turn reads of saved variables into weights";
}

def SplitComposites : FunctionPass<"split-composites"> {
  let summary = "Rewrite every TensorFlow op into primitives";
  let description = [{
    Needs arguments of known rank. Shapes are inferred on the way, small constants fold, shape
    arithmetic becomes arithmetic on sizes, and what needs no input is marked as frozen.
  }];
}

def SimplifySizes : FunctionPass<"simplify-sizes"> {
  let summary = "Use equalities between sizes to remove checks and dynamic broadcasts";
  let options = [
    Option<"constraintsOnly", "constraints-only", "bool", "false",
           "Only remove checks; leave sizes and broadcasts as they are">,
    Option<"speculate", "speculate", "bool", "false",
           "Guard that sizes which might broadcast are equal">,
  ];
}

def SimplifyPrimitives : FunctionPass<"simplify-primitives"> {
  let summary = "Fold padding into windows and transposes into products";
  let description = [{
    A convolution also takes in a crop after it, and SpaceToBatchND around it as a dilation.
  }];
}

def PushStrides : FunctionPass<"push-strides"> {
  let summary = "Compute only the pixels that a strided 1x1 convolution, pool or slice reads";
}

def MergeProducts : FunctionPass<"merge-products"> {
  let summary = "Make one product of those that project one tensor for other products";
  let description = [{
    Query, key and value become one product, whose parts are read where they lie.
  }];
}

def FoldScales : FunctionPass<"fold-scales"> {
  let summary = "Fold frozen scales and shifts after a product into its weights and one bias";
}

//===----------------------------------------------------------------------===//
// graph/loops/
//===----------------------------------------------------------------------===//

def CountTrips : FunctionPass<"count-trips"> {
  let summary = "Give a loop one counter, and use its range to simplify sizes and remove checks";
  let description = [{
    A loop is *counted* if its test limits a counter, and *exact* if nothing else can end it. A
    check that every trip passes goes; in an exact loop, one that may fail tests the last trip,
    before the first.
  }];
}

def GrowInPlace : FunctionPass<"grow-in-place"> {
  let summary = "Carry a value that each trip extends with that axis first, and append to it";
  let description = [{ Products absorb the transpose. }];
}

def HoistInvariants : FunctionPass<"hoist-invariants"> {
  let summary = "Compute before a loop what is the same in each trip";
  let description = [{
    Expansions of small tensors stay. What can fail leaves only an exact loop, and a branch skips it
    all if the count is zero.
  }];
}

def HoistProducts : FunctionPass<"hoist-products"> {
  let summary = "Multiply the rows that many trips take by their weights at once";
  let description = [{
    The per-row ops around the product go with it, and `concat([x, h]) @ W` is split first. If the
    length is unknown or the rows take over 16 MB, the loop refills a block of them; before an early
    exit, at most 24 trips ahead.
  }];
}

def SinkProducts : FunctionPass<"sink-products"> {
  let summary = "Compute a product that only fills a list once, after the loop";
  let description = [{ The loop must be exact. }];
}

//===----------------------------------------------------------------------===//
// shard/
//===----------------------------------------------------------------------===//

def PropagateLayouts : FunctionPass<"propagate-layouts"> {
  let summary = "Give every value a mesh and a layout, from the few that have one";
}

def Partition : FunctionPass<"partition"> {
  let summary = "Rewrite the function for one device's blocks, with collectives between layouts";
}

def OptimizeCollectives : FunctionPass<"optimize-collectives"> {
  let summary = "Communicate less often, and fewer bytes";
  let options = [
    ListOption<"disabled", "disable", "std::string",
               "Any of add-first, hoist, reduce-scatter and combine">,
    Option<"narrowGroup", "narrow-group", "int64_t", "0",
           "Most devices whose 16-bit floats are summed without going through float32">,
  ];
}

//===----------------------------------------------------------------------===//
// place/
//===----------------------------------------------------------------------===//

def FormTpuClusters : FunctionPass<"form-tpu-clusters"> {
  let summary = "Make a cluster of each replicated computation, and take its markers away";
}

def SoftPlace : FunctionPass<"soft-place"> {
  let summary = "Put what is in no cluster in clusters that allow soft placement";
}

def MarkHostOps : ModulePass<"mark-host-ops"> {
  let summary = "Mark the ops in each cluster that do not compile";
}

def ExtractHostOps : FunctionPass<"extract-host-ops"> {
  let summary = "Give each marked op its reason, and dissolve the clusters that marking needed";
  let description = [{ Fails for ops that neither compile nor may leave their cluster. }];
}

def ReadForWrite : ModulePass<"read-for-write"> {
  let summary = "Read a variable that a cluster only writes, so that the result has a buffer to alias";
}

def FormClusters : FunctionPass<"form-clusters"> {
  let summary = "Gather the ops to compile into clusters, and leave the rest to the host";
  let description = [{
    Works on TensorFlow ops and on primitives. Each cluster's `hr.operand_constraints` says, for
    the values that it uses in order, whether compiling it takes their rank, shape or value.
  }];
  let options = [
    Option<"minClusterSize", "min-cluster-size", "unsigned", "1", "Fewest nodes in a cluster">,
    ListOption<"oplist", "oplist", "std::string", "Op names, tier1, tier2 or all (the default)">,
  ];
}

def OffloadClusters : FunctionPass<"offload-clusters"> {
  let summary = "Turn what a PJRT device can compile into StableHLO, and host ops that run it";
  let description = [{
    Variables that only the device computes stay on it, and a cluster that updates one is given its
    old memory. The later passes compile what is left for the CPU.
  }];
  let options = [
    Option<"minClusterSize", "min-cluster-size", "unsigned", "1", "Fewest nodes in a cluster">,
    ListOption<"oplist", "oplist", "std::string", "Op names, tier1, tier2 or all (the default)">,
  ];
}

def MarkReplicas : FunctionPass<"mark-replicas"> {
  let summary = "Say on each cluster of a sharded model that every device of its mesh runs it";
  let description = [{ The attributes are TensorFlow's for a replicated cluster. }];
  let options = [
    Option<"tpuSpelling", "tpu-spelling", "bool", "false",
           "Write _tpu_replicate, and not _replication_info with _xla_compile_device_type">,
  ];
}

//===----------------------------------------------------------------------===//
// codegen/fusion/
//===----------------------------------------------------------------------===//

def PrepareProducts : FunctionPass<"prepare-products"> {
  let summary = "Give products the form that their generator takes, and pack their weights";
  let description = [{
    A 3x3 convolution for which Winograd's method is faster gets transformed weights.
  }];
}

def PackInvariants : FunctionPass<"pack-invariants"> {
  let summary = "Pack the right operand of a product in a loop once, if the loop leaves it as it is";
}

def SplitReductions : FunctionPass<"split-reductions"> {
  let summary = "Reduce a large tensor to one number in two steps, so that threads share the first";
}

def FusePrimitives : FunctionPass<"fuse-primitives"> {
  let summary = "Group each cluster's primitives into kernels";
  let description = [{
    A product takes its epilogue, and writes its part of a concatenation in place. Pointwise groups
    over the same elements become one with several results. A chain whose stages feed only each
    other runs band by band. A costly producer is never recomputed under a broadcast.
  }];
}

//===----------------------------------------------------------------------===//
// codegen/lower/
//===----------------------------------------------------------------------===//

def OutlineKernels : ModulePass<"outline-kernels"> {
  let summary = "Lower each fusion to a function of linalg ops, and launch that";
  let description = [{ Equal kernels become one function. }];
}

//===----------------------------------------------------------------------===//
// codegen/buffers/
//===----------------------------------------------------------------------===//

def AssignBuffers : ModulePass<"assign-buffers"> {
  let summary = "Give each tensor between kernels a buffer, freed after its last use";
  let description = [{ Each result is copied to a buffer of its own, which the caller will own. }];
}

def AliasVariables : ModulePass<"alias-variables"> {
  let summary = "Compute a variable's new value in the memory of its old one";
}

def ForwardBuffers : ModulePass<"forward-buffers"> {
  let summary = "Let an all-parallel op write into an input that dies there";
}

def RemoveCopies : FunctionPass<"remove-copies"> {
  let summary = "Use a buffer in place of its copy, when it is freed right after copying";
}

//===----------------------------------------------------------------------===//
// codegen/loops/
//===----------------------------------------------------------------------===//

def LegalizeBooleans : FunctionPass<"legalize-booleans"> {
  let summary = "Keep a kernel's booleans in memory as bytes";
}

def ScalarizeOperands : FunctionPass<"scalarize-operands"> {
  let summary = "Load a linalg op's rank-0 inputs once, before it";
}

def TileReductions : FunctionPass<"tile-reductions"> {
  let summary = "Tile reductions, together with the ops that feed them and use them";
  let description = [{ A size of 0 follows the CPU. }];
  let options = [
    Option<"vectorSize", "vector-size", "int64_t", "0", "Lanes in a row's partial results">,
    Option<"tileSize1d", "tile-size-1d", "int64_t", "0", "Elements of a row in one step">,
    ListOption<"tileSizes2d", "tile-sizes-2d", "int64_t",
               "Rows and columns in one step of a column reduction">,
  ];
}

def FuseFills : FunctionPass<"fuse-fills"> {
  let summary = "Initialize each tile's accumulators inside the tile loop";
}

def PlaceTemporaries : FunctionPass<"place-temporaries"> {
  let summary = "Shrink a kernel's temporaries to one tile, on the stack or in scratch memory";
}

def TileElementwise : FunctionPass<"tile-elementwise"> {
  let summary = "Tile the innermost dimension of all-parallel ops";
  let options = [
    Option<"tileSize", "tile-size", "int64_t", "0", "Elements in one step; 0 follows the CPU">,
  ];
}

def PeelLoops : FunctionPass<"peel-loops"> {
  let summary = "Run a tile loop's full tiles apart from its last, partial one";
}

def VectorizeTiles : FunctionPass<"vectorize-tiles"> {
  let summary = "Turn each tile into vector ops";
}

def DistributeLoops : FunctionPass<"distribute-loops"> {
  let summary = "Give each task its share of a kernel's parallel loops";
}

//===----------------------------------------------------------------------===//
// codegen/vector/
//===----------------------------------------------------------------------===//

def LowerMultiReductions : FunctionPass<"lower-multi-reductions"> {
  let summary = "Rewrite vector.multi_reduction as elementwise ops and 1-D reductions";
}

def ApproximateMath : FunctionPass<"approximate-math"> {
  let summary = "Replace float32 functions by polynomials";
  let options = [
    ListOption<"oplist", "oplist", "std::string", "Functions to replace, or all (the default)">,
  ];
}

def SelectArithmetic : FunctionPass<"select-arithmetic"> {
  let summary = "Fuse multiplies into adds, and spell other arithmetic as the CPU does it best";
}

//===----------------------------------------------------------------------===//
// codegen/native/
//===----------------------------------------------------------------------===//

def LowerToLlvm : ModulePass<"lower-to-llvm"> {
  let summary = "Give kernels the runtime's calling convention, in the LLVM dialect";
}
