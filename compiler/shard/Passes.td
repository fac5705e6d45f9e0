include "compiler/ir/PassBase.td"

defvar portable = Option<"portable", "portable", "bool", "false",
                         "The code is for another runtime, which has only the basic collectives">;

def ChooseLayouts : FunctionPass<"choose-layouts"> {
  let summary = "Give layouts to the inputs and variables, by a model of time and memory";
  let description = [{
    Dimensions that factors connect form a class, such as the batch, or the heads of one layer. A plan
    puts classes on axes, and may also spread the optimizer's state, or the weights too, over the axes
    that they would not otherwise use. The pass changes one thing at a time and keeps what is better.
    It judges a plan by partitioning a copy of the function, and adding up its kernels and
    collectives. Layouts that were given stay.
  }];
  let options = [
    Option<"memory", "memory", "uint64_t", "0", "Most bytes that a device should hold; 0 for any">,
    portable,
  ];
}

def PropagateLayouts : FunctionPass<"propagate-layouts"> {
  let summary = "Infer a mesh and a layout for every tensor from those that the user gave";
  let description = [{
    Each primitive's sharding rule says which dimensions of its operands and result go together.
    Mesh axes spread along those dimensions, forwards and backwards, until a fixed point: first from
    the inputs and the graph's own requests, and then from the variables. In a conflict the larger
    tensors win. Dimensions that no axis reaches stay unsharded. The pass only adds attributes and
    `hr.tiling` ops, which `partition` reads.
  }];
  let options = [portable];
}

def Partition : FunctionPass<"partition"> {
  let summary = "Rewrite the function as the program that each device runs on its blocks";
  let description = [{
    Needs the layouts from `propagate-layouts`. Each tensor becomes one device's block of it, and
    each primitive a local op. Collectives are inserted where an op reduces over a sharded
    dimension, needs a halo, or needs an operand in another layout. Where a product or a lookup could
    be sharded in several ways, the cheapest is taken. Weights, broadcasts and random bits are made
    directly in the wanted layout where possible.
  }];
  let options = [
    portable,
    Option<"localIo", "local-io", "bool", "false",
           "Take and give blocks, where inputs are otherwise whole and outputs are gathered">,
  ];
}

def OptimizeCollectives : FunctionPass<"optimize-collectives"> {
  let summary = "Carry partial sums on, and reduce them once, where they are smallest";
  let description = [{
    `add-first` moves an all-reduce past linear ops, such as scales, casts and later sums, if it then
    is smaller or joins another. `hoist` moves one that only feeds a running total to after its loop.
    `reduce-scatter` replaces one of which each device keeps only its block. The pass also sums 16-bit
    floats in float32 in groups larger than `narrow-group`, and as they are in smaller ones.
  }];
  let options = [
    ListOption<"disabled", "disable", "std::string", "Any of add-first, hoist and reduce-scatter">,
    Option<"narrowGroup", "narrow-group", "int64_t", "0",
           "Most devices whose 16-bit floats are summed without going through float32">,
  ];
}

def OrderSteps : FunctionPass<"order-steps"> {
  let summary = "Order a device's kernels and collectives for memory and for overlap";
  let description = [{
    Dissolves the clusters, and schedules each block against a clock for each mesh. A gradient is
    computed as soon as it can be, its all-reduce joins a bucket, and the updates come last. A weight
    is gathered one use ahead, and again after a long pause. Micro-batches go through several meshes
    as a wave.
  }];
  let options = [
    Option<"combines", "combine", "bool", "true", "Merge independent all-reduces into buckets">,
  ];
}

def ProveIndependentRows : FunctionPass<"prove-independent-rows"> {
  let summary = "Find out whether several calls can run as one batch";
  let description = [{
    Takes dimension 0 of every argument to be one batch, and follows it through the function along
    the primitives' factors. If each row of every result depends only on the same row of the
    arguments, and no state is written, the function gets `hr.independent_rows`. Otherwise it gets
    `hr.rows_reason`, which names the node in the way. A function whose batch size is a number gets
    neither.

    A batch that succeeds must also mean that each of its calls would have. So an assertion may say
    that all rows are fine, but not that some row is.
  }];
}
