include "compiler/ir/PassBase.td"

//===----------------------------------------------------------------------===//
// flatten/
//===----------------------------------------------------------------------===//

def InlineCalls : ModulePass<"inline-calls"> {
  let summary = "Replace each call by its function's body";
  let description = [{
    Inlines PartitionedCall, StatefulPartitionedCall and BatchFunction into the public functions, at
    any depth. The copied ops inherit the call's placement marks. A call that does not fit its
    function is an error, and so are recursion and growth beyond the model's limits.
  }];
}

def FormRegions : ModulePass<"form-regions"> {
  let summary = "Turn If, Case and While into regions, which use values from outside directly";
  let description = [{
    Each branch, condition and body is inlined into a region of an IfRegion, a CaseRegion or a
    WhileRegion. What the op only passes on, such as handles and weights, is no longer carried, and
    what nothing needs is dropped. Afterwards the public functions call no others.
  }];
}

def LowerDatasets : ModulePass<"lower-datasets"> {
  let summary = "Turn each dataset that a call makes and uses up into loops";
  let description = [{
    An op that uses a dataset up, such as ReduceDataset or IteratorGetNext, becomes the code that
    pulls elements through the whole pipeline, with the datasets' functions inlined. What the
    iterators must remember is in local variables. Needs regions. A dataset that is left over, as
    one that a function returns, is an error.
  }];
}

def MergeIfOps : ModulePass<"merge-if-ops"> {
  let summary = "Make one conditional of stateless ones that have the same condition";
  let description = [{
    Conditionals in one block become one if their conditions are equal, none of them writes state,
    and none depends on another. Its branches have the work of theirs, and its results are theirs in
    order. Pairs that this brings together inside a branch are merged too. A `tf.If` that calls
    functions is merged as regions, which then become the private functions
    `<function>_merged_if_<round>_<n>_then` and `_else`.
  }];
}

def DecomposeUpdates : FunctionPass<"decompose-updates"> {
  let summary = "Leave only plain reads and writes on variables, tensor arrays and stacks";
  let description = [{
    Alias analysis first gives each variable one handle, which its users take directly. An op that
    changes a variable, such as AssignAdd, a scatter or an optimizer's step, then becomes a read, a
    computation on values and an assignment. A variable that may have no value gets a second one
    that says whether it has, and each read checks that. Tensor arrays and stacks become local
    variables.
  }];
}

def FreezeVariables : FunctionPass<"freeze-variables"> {
  let summary = "Turn reads of saved variables into weights";
  let description = [{
    A variable that the checkpoint has, and that no signature or user may change, is a constant. Its
    reads become one `hr.weight`, which later passes can fold and pack when the model loads. An
    assignment does not count if an XlaCallModule has only handed the variable's own value back.
  }];
}

def LiftVariables : FunctionPass<"lift-variables"> {
  let summary = "Read each variable once at the start, and write it once at the end";
  let description = [{
    In between, its value is an SSA value, which conditionals and loops carry, as after LLVM's
    mem2reg. A local variable disappears altogether. One that a loop's condition assigns keeps its
    reads and writes, since a condition cannot hand a value on.

    With `in-regions`, a branch or a loop's step that assigns a variable writes it at its own end,
    and nothing is carried. The variable can then be updated in place there, and a branch that
    leaves it alone does nothing for it.
  }];
  let options = [
    Option<"inRegions", "in-regions", "bool", "false",
           "Write a variable in the branch or the loop that assigns it">,
  ];
}

//===----------------------------------------------------------------------===//
// split/
//===----------------------------------------------------------------------===//

def SpecializeInputs : ModulePass<"specialize-inputs"> {
  let summary = "Give the arguments the shapes of the module's input patterns";
  let description = [{
    The module's `hr.inputs` has a pattern for each argument of `main`: its sizes, of which some may
    be unknown, and perhaps its value. If an op needs that input as a constant, such as an axis, the
    value replaces the argument; otherwise the pattern loses it, and the code serves any value.
  }];
}

def SplitComposites : FunctionPass<"split-composites"> {
  let summary = "Rewrite every TensorFlow op into primitives";
  let description = [{
    Runs each op's rewrite from the op table, and turns control flow into `hr.branch` and `hr.loop`.
    Needs arguments of known rank. Shapes are inferred on the way, small constants fold, shape
    arithmetic becomes arithmetic on sizes, and what needs no input is marked as frozen. The
    primitives of an op that has an `hr.host_reason` get that reason. An op on a value whose rank
    depends on data becomes a branch with a case for each rank.
  }];
}

//===----------------------------------------------------------------------===//
// placement/
//===----------------------------------------------------------------------===//

def FormTpuClusters : FunctionPass<"form-tpu-clusters"> {
  let summary = "Make a cluster of each replicated computation, and take its markers away";
  let description = [{
    The ops that have one `_tpu_replicate` or `_replication_info` move into a `tf_device.cluster`,
    which takes `allow_soft_placement` from their TPUReplicateMetadata. Markers that only pass a
    value on are removed. A function with no such computation stays as it is.
  }];
}

def MarkHostOps : ModulePass<"mark-host-ops"> {
  let summary = "Decide which TensorFlow ops run on the host, and say why";
  let description = [{
    An op gets an `hr.host_reason` if it takes or gives strings, has no lowering, is marked for
    outside compilation, shares a variant with such an op, or is not in the `oplist`. In a
    `tf_device.cluster` without soft placement, an op is not sent to the host for its strings or for
    lack of a lowering. With `tensorflow-marks`, the pass looks only inside clusters, and writes its
    decisions as TensorFlow does: `_xla_outside_compilation = "auto0"` and so on.
  }];
  let options = [
    ListOption<"oplist", "oplist", "std::string", "Op names, tier1, tier2 or all (the default)">,
    Option<"tensorflowMarks", "tensorflow-marks", "bool", "false",
           "Write _xla_outside_compilation in clusters, and no hr.host_reason">,
  ];
}

def InlineTpuClusters : FunctionPass<"inline-tpu-clusters"> {
  let summary = "Check that each TPU computation compiles, and replace its cluster by its ops";
  let description = [{
    A cluster without soft placement may hold no op that neither compiles nor is marked for the
    host; the error lists all such ops. From here on, a TPU computation is like any other part of
    the model.
  }];
}
