include "compiler/ir/PassBase.td"

//===----------------------------------------------------------------------===//
// simplify/
//===----------------------------------------------------------------------===//

def SimplifySizes : FunctionPass<"simplify-sizes"> {
  let summary = "Use equalities between sizes to remove checks and dynamic broadcasts";
  let description = [{
    Moves each check up to where its sizes are known. After a check that two sizes are equal, the
    rest of the block uses one symbol for both. This removes redundant checks, makes some dynamic
    sizes static, and resolves broadcasts. With `speculate`, two sizes that might broadcast are
    assumed to be equal, behind a guard that is tested on entry.
  }];
  let options = [
    Option<"constraintsOnly", "constraints-only", "bool", "false",
           "Only remove checks; leave sizes and broadcasts as they are">,
    Option<"speculate", "speculate", "bool", "false",
           "Guard that sizes which might broadcast are equal">,
  ];
}

def SimplifyPrimitives : FunctionPass<"simplify-primitives"> {
  let summary = "Fold padding into convolutions and pools, and transposes into matmuls";
  let description = [{
    Removes layout ops that would copy a tensor. A matmul absorbs transposes of its operands, and of
    its result if the last axis stays last. A convolution or a pool absorbs zero padding of its
    input. A convolution also absorbs a crop of its result, and becomes dilated if it lies between
    SpaceToBatchND and BatchToSpaceND. A running sum of one integer becomes a multiple of an iota.
    A maximum reads its operand through the reshape that the operand's other user has.
  }];
}

def FlattenBranches : FunctionPass<"flatten-branches"> {
  let summary = "Turn a conditional on sizes that only builds a mask into a select";
  let description = [{
    A decoder often makes its causal mask only if there are several tokens. Exact sizes decide such
    a conditional, but with unknown ones the mask would be stored. If both cases are a few cheap ops
    that cannot fail, and give one shape out of smaller tensors, both are computed and one is
    selected. The kernel that uses the mask can then compute it.
  }];
}

def DissolveConcats : FunctionPass<"dissolve-concats"> {
  let summary = "Have slices and products of few rows read the parts of a concatenation";
  let description = [{
    If all users of a concatenation can read its parts, they do, and nothing is copied. A slice reads
    the parts that it overlaps. A product of up to four rows becomes one product for each part. Slices
    that are only joined again become the tensor that they were cut from. So a decoder attends to its
    cache where that lies, and updates it in place.
  }];
}

def PushSlices : FunctionPass<"push-slices"> {
  let summary = "Compute only the rows that a slice keeps";
  let description = [{
    If all users of an op need the same few positions of one axis, the op computes only those. The
    slice moves up through elementwise ops, reductions, matmuls and layout ops, even where a reshape
    has merged its axis with others. So the last layer of a classifier that reads the first token
    computes the other tokens' keys and values, and nothing else of theirs.
  }];
}

def PushStrides : FunctionPass<"push-strides"> {
  let summary = "Compute only the pixels that a strided 1x1 convolution, pool or slice reads";
  let description = [{
    If all users of an op read the same strided subset of its result, the op computes only that
    subset. The stride moves up through elementwise ops, and ends in the strides of a convolution or
    a pool. With a stride of 2 on both axes, those ops do a quarter of the work.
  }];
}

def MergeMatmuls : FunctionPass<"merge-matmuls"> {
  let summary = "Merge matmuls that share an input into one wider matmul";
  let description = [{
    Matmuls of one input with different frozen weights, such as attention's query, key and value,
    become one matmul with concatenated weights and biases. Each old result is a slice of the new
    one. This is done only if the results feed other matmuls, which read a slice without a copy,
    and only for small weights, beside which the saved launches count.
  }];
}

def FoldScales : FunctionPass<"fold-scales"> {
  let summary = "Fold per-channel scales and shifts into the weights of a matmul or convolution";
  let description = [{
    A chain of additions, subtractions, multiplications and divisions by known per-channel values,
    such as batch normalization, becomes scaled weights and one bias. Both are computed once, when
    the model loads. If scaling would overflow or underflow a weight, the scale stays a separate
    multiplication.
  }];
  let options = [
    Option<"onlySmall", "only-small", "bool", "false",
           "Scale only small weights of short sums, so that no large one has several copies">,
  ];
}

def UseQuantizedProducts : FunctionPass<"use-quantized-products"> {
  let summary = "Multiply the 8-bit codes of a model that arrives quantized, in place of its floats";
  let description = [{
    A float32 matmul or convolution whose operands are both `(codes - zero) * scale`, with codes of
    up to 8 bits, becomes an integer one whose sums are then scaled. Reshapes, transposes, slices,
    pads, max pools, ReLUs and concatenations on the way move the codes. If only the weights are
    quantized, they are left in the form that a back end keeps narrow. Codes have no NaN, so a
    small side computation finds where one would have gone, and puts it back.
  }];
}

//===----------------------------------------------------------------------===//
// loops/
//===----------------------------------------------------------------------===//

def CountIterations : FunctionPass<"count-iterations"> {
  let summary =
      "Give a loop one induction variable, and use its range to simplify sizes and checks";
  let description = [{
    Rewrites a loop's counters in terms of one induction variable that counts from 0. If the loop's
    test limits that variable, its range decides minima and maxima, turns gathers of one row into
    slices, and removes checks that every iteration passes. A loop is *exact* if nothing else can
    end it. In an exact loop without side effects, a check that gets tighter with each iteration is
    made for the last iteration only, and before the loop where possible.
  }];
}

def GrowInPlace : FunctionPass<"grow-in-place"> {
  let summary = "Append in place to a tensor that each iteration extends";
  let description = [{
    A loop that concatenates onto a carried tensor, such as a decoder's cache, copies all of it in
    each iteration. This pass moves the growing axis to the front, so that the new part can be
    written after the old one. Users see the original order through a transpose, which a matmul can
    absorb without a copy. The concats may be several, and lie in branches or inner loops.
  }];
}

def HoistInvariants : FunctionPass<"hoist-invariants"> {
  let summary = "Move loop-invariant ops out of loops";
  let description = [{
    Computes before a loop what is the same in each iteration. Broadcasts and iotas stay inside,
    since they are cheap to recompute and large to store. An op that can fail leaves the step only
    if the trip count is exact and the loop has no side effects. If the trip count may be zero, a
    branch skips both the loop and the hoisted ops.
  }];
}

def HoistMatmuls : FunctionPass<"hoist-matmuls"> {
  let summary = "Batch the matmuls that a loop applies to successive rows of a tensor";
  let description = [{
    A recurrent layer computes `x[i] @ W` in each iteration. This pass computes it for many rows at
    once, so that the weights are read once, and takes the per-row ops around it along.
    `concat([x[i], h]) @ W` is first split into two matmuls. If the trip count is unknown or the
    rows take over 16 MB, the loop computes a block of rows at a time. A loop that may exit early
    works at most 24 iterations ahead.
  }];
}

def SinkMatmuls : FunctionPass<"sink-matmuls"> {
  let summary = "Move a matmul whose results are only collected to after the loop";
  let description = [{
    If iteration i only stores `h @ W` in row i of a list, the loop collects `h` instead, and one
    large matmul follows the loop. The per-row ops after the matmul move with it. The trip count
    must be exact, and the collected values must not take too much memory.
  }];
}

//===----------------------------------------------------------------------===//
// precision/
//===----------------------------------------------------------------------===//

def EqualizeWeights : FunctionPass<"equalize-weights"> {
  let summary = "Prepare a product over a vocabulary for rounding";
  let description = [{
    A very wide layer that `lower-precision` will round loses the mean of its columns, which is
    multiplied apart, in float. Channels in which the columns differ little are stretched, and the
    input's are shrunk to match. That needs no data.
  }];
  let options = [
    Option<"precision", "precision", "std::string", [{"int8"}], "As for `lower-precision`">,
  ];
}

def LowerPrecision : FunctionPass<"lower-precision"> {
  let summary = "Compute layers in 8-bit integers, or keep their weights in fewer bits";
  let description = [{
    A *layer* is a float32 matmul, convolution or gather whose weights are known at load. Recipes
    round those weights, with a scale for each column or group. With `int8`, the input is quantized
    too, and the sums are exact. Its range is found in each call, for each row or image, unless
    `calibration` fixes that of a convolution. Tensors then stay in 8 bits between convolutions, and
    only the images that enter are checked for NaN. A layer that would not gain stays as it is.

    Where the target's products of bytes could saturate, the scales leave room for `hr.small_pairs`.
  }];
  let options = [
    Option<"precision", "precision", "std::string", [{"int8"}],
           "`int8`, `int8-weights`, `int4-weights` or `bfloat16`">,
    Option<"calibration", "calibration", "std::string", "",
           "For each layer, `KEY:ZERO:STEPS:CORRECTION;`">,
    Option<"switches", "switches", "bool", "false",
           "Keep each float layer too, and let a host op choose between the two">,
  ];
}

def ObserveLayers : FunctionPass<"observe-layers"> {
  let summary = "Show each layer's operands to a host op, for calibration";
  let description = [{
    Each layer that `lower-precision` would rewrite gets a host op, which names it by a key that
    depends only on its weights. For an integer layer, that op reads the input and the weights.
  }];
  let options = [
    Option<"precision", "precision", "std::string", [{"int8"}], "As for `lower-precision`">,
  ];
}

//===----------------------------------------------------------------------===//
// clusters/
//===----------------------------------------------------------------------===//

def FormClusters : FunctionPass<"form-clusters"> {
  let summary = "Gather the ops to compile into clusters, and leave the rest to the host";
  let description = [{
    A primitive is compiled unless the front end gave it an `hr.host_reason`, or no kernel takes its
    element type. In each block, the compiled ones go into as few `hr.cluster` ops as can be, such
    that no cluster both feeds a host op and waits for it. Effects keep their order, and each mesh
    has clusters of its own. Afterwards each primitive that a call computes outside the clusters
    has a reason, which `explain` shows. A broadcast or an iota is copied into each cluster that
    uses it, so that it is not stored between them.
  }];
  let options = [
    Option<"minClusterSize", "min-cluster-size", "unsigned", "1", "Fewest nodes in a cluster">,
  ];
}

def ReadForWrite : ModulePass<"read-for-write"> {
  let summary = "Read a variable that a cluster only writes, so that the result has a buffer to alias";
  let description = [{
    If a cluster's result only goes to a variable that the cluster neither reads nor writes through
    another result, the variable is read before the cluster. `alias-variables` can then have the
    kernel write into the memory of that read. The pass works on the clusters of any dialect that
    implements `ClusterVariables`: `hr.cluster`, and TensorFlow's `tf_device.cluster_func`.
  }];
}
