// The dialect, its discardable attributes and its enums.

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/BuiltinAttributes.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

// An `hr.*` attribute that is not a part of its op. Attributes.cpp verifies its kind and its place.
class Discardable<string name_, Attr kind_, string place_, string meaning_> {
  string name = name_;
  string cppType = kind_.storageType;
  string row = "| `hr." # name_ # "` | " # kind_.summary # " | " # place_ # " | " # meaning_ # " |";
}

defvar discardables = [
  // The module.
  Discardable<"inputs", ArrayAttr, "The module",
              "For each input, the shape and perhaps the value that the code is compiled for">,
  Discardable<"meshes", ArrayAttr, "The module", "The meshes, as text">,
  Discardable<"link", DenseF64ArrayAttr, "The module",
              "The latency and the bandwidth between devices, for the cost model">,
  Discardable<"typical_shapes", ArrayAttr, "The module",
              "For each input, sizes that the cost model takes in place of unknown ones">,
  Discardable<"any_rank", UnitAttr, "The module",
              "Where the inputs' sizes decide a rank, the code serves each, and guesses none">,
  Discardable<"cpu", StrAttr, "The module", "LLVM's name for the processor">,
  Discardable<"isa", StrAttr, "The module", "The instruction set">,
  Discardable<"emitted_isa", StrAttr, "The module",
              "The instruction set that the code uses, if it only emulates the other">,
  Discardable<"l2_bytes", I64Attr, "The module", "The size of a core's level 2 cache">,
  Discardable<"variant", ElementsAttr, "The module", "The variant's tables, as a FlatBuffer">,
  Discardable<"code", ElementsAttr, "The module", "The kernels, as a shared object">,

  // Functions.
  Discardable<"speculated", UnitAttr, "A function",
              "Its guards guess a rank, or that sizes which might broadcast are equal">,
  Discardable<"varying_ranks", DenseI64ArrayAttr, "A function",
              "The results whose rank differs between calls. One more result gives each rank">,
  Discardable<"independent_rows", UnitAttr, "A function",
              "Each row of its results depends only on the same row of its arguments">,
  Discardable<"rows_reason", StrAttr, "A function", "Why that could not be proved, for reports">,
  Discardable<"left_to_host", ArrayAttr, "A function",
              "The nodes that a device left to the host, and why">,
  Discardable<"tables", DictionaryAttr, "A function",
              "For the handle of each lookup table that it may use, a `#hr.table`">,
  Discardable<"node_layouts", ArrayAttr, "A function", "Each node's layout, for reports">,
  Discardable<"weight_layouts", ArrayAttr, "A function", "Each weight's layout, for reports">,
  Discardable<"input_layouts", ArrayAttr, "A function",
              "For each argument, the layout that it was given, or a unit">,
  Discardable<"output_layouts", ArrayAttr, "A function",
              "Its results are blocks, in these layouts, and its sharded arguments are local">,
  Discardable<"planned", UnitAttr, "A function", "`choose-layouts` has given it layouts">,
  Discardable<"kernel", StrAttr, "A function", "It is a kernel, of this kind">,
  Discardable<"schedule", StrAttr, "A function", "How the kernel works, in words, for reports">,
  Discardable<"independent", UnitAttr, "A function",
              "The kernel's loop nests neither read nor overwrite each other's results">,
  Discardable<"coarse", UnitAttr, "A function", "Each task of the kernel repeats some work">,

  // A front end's ops.
  Discardable<"variable", StrAttr, "A front end's op", "The name of the handle's variable">,
  Discardable<"saved_type", TypeAttr, "A front end's op", "The type of the variable's saved value">,
  Discardable<"starts_empty", UnitAttr, "A front end's op", "The variable has no value at first">,
  Discardable<"mutable", UnitAttr, "A front end's op",
              "Another signature or the user may change the variable">,
  Discardable<"site", I64Attr, "A front end's op",
              "A hash of where a random op is, which picks its stream of numbers">,
  Discardable<"replicas", I64Attr, "A front end's op",
              "How many replicas draw different random numbers">,

  // Primitives and the host program.
  Discardable<"frozen", UnitAttr, "A primitive",
              "It needs no input, and is computed once, when the model loads">,
  Discardable<"small_pairs", UnitAttr, "`hr.contract` or `hr.convolve`",
              "Two weights at positions 2i and 2i + 1 of the summed axis add up to at most ±128">,
  Discardable<"host_reason", StrAttr, "An op in a function", "Why it runs on the host">,
  Discardable<"resizes", UnitAttr, "An access to a variable",
              "The variable may have had other sizes before this write">,
  Discardable<"cluster", I32Attr, "`hr.launch`", "The number of the cluster that it came from">,
  Discardable<"updates", DenseI64ArrayAttr, "`hr.launch`",
              "The results of which the kernel writes only a part">,

  // Sharding.
  Discardable<"mesh", I32Attr, "An op in a function", "The mesh whose devices run it">,
  Discardable<"layout", AnyAttr, "The module, an argument or an op",
              "A mesh and then an axis for each dimension: by variable, for the argument, or by result">,
  Discardable<"block", DenseI32ArrayAttr, "`hr.weight`, or an access to a variable",
              "It is of one device's block; this has the mesh axis of each dimension">,
  Discardable<"splits", DenseI32ArrayAttr, "A primitive or a constant",
              "It takes a device's block: along this mesh axis, of this dimension">,
  Discardable<"exact", UnitAttr, "`hr.collective`",
              "All devices but one add nothing, so the sum does not round">,
  Discardable<"partial", UnitAttr, "`hr.collective`",
              "Its inputs are partial sums of one tensor, so what its users add is alike on all members">,

  // Inside kernels.
  Discardable<"tile", UnitAttr, "A `linalg` op", "It is small enough to vectorize">,
  Discardable<"fusable", UnitAttr, "`arith.mulf`",
              "It may be fused into the add that uses it, which leaves out a rounding">,
  Discardable<"below_one", UnitAttr, "`math.exp`",
              "Its operand is never positive, so it need not handle overflow">,
  Discardable<"loses_nan", UnitAttr, "`arith.maximumf` or `vector.multi_reduction`",
              "Its result does not matter once an operand is NaN">,
];

def Hr_Dialect : Dialect {
  let name = "hr";
  let cppNamespace = "::headrace::hr";
  let summary = "The primitives that every model becomes, and the ops that run them";
  let description = [{
## Sizes

A size is a number or a `?` in a type. A primitive has an `index` operand for each `?` of its
result, so every size is arithmetic on a few symbols: the sizes of the inputs, and those found
while the model runs. Where sizes must agree and may not, an `hr.check` tests them in each call.

The verifier compares numbers only, so a `?` fits any size. In a function with an `hr.check` it
also accepts numbers that differ. A pass writes what a check says into the types after it, and in
code that a failing check cuts off, such as a branch that cannot run, those may contradict each
other. Ranks, axes and element types are always verified.

## Locations

An op's location names the node that it came from, and that node's op. It serves errors, reports
and the names in exports. What an op computes never depends on it.

## Discardable attributes

These can be on the ops of any dialect. The verifier rejects one of another kind or in another
place, and any other name that starts with `hr.`.

| Name | Kind | Place | Meaning |
|---|---|---|---|
}] # !interleave(!foreach(it, discardables, it.row), "\n");
  let discardableAttrs =
      !dag(ins, !foreach(it, discardables, it.cppType), !foreach(it, discardables, it.name));
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
  let dependentDialects = ["::mlir::arith::ArithDialect"];
  let useDefaultAttributePrinterParser = 1;
  let extraClassDeclaration = [{
    /// Gives the value of an `hr.weight`. Empty when the IR comes without its model.
    std::function<::headrace::Tensor(const std::string &name, bool isVariable)> readWeight;
    ::headrace::Limits limits;
  }];
  let useDefaultTypePrinterParser = 1;
}

class Hr_Op<string mnemonic, list<Trait> traits = []> : Op<Hr_Dialect, mnemonic, traits>;

// One of the runtime's enums. The runtime links no MLIR and owns the list of cases, so TableGen
// does not repeat it. An op's format writes `custom<Case>($name)`, which is the case's name in quotes.
class RuntimeEnum<string name, string keyword, string enum> : AttrDef<Hr_Dialect, name> {
  let mnemonic = keyword;
  let parameters = (ins AttrParameter<enum, "">:$value);
  let hasCustomAssemblyFormat = 1;
  let returnType = enum;
  let convertFromStorage = "$_self.getValue()";
  let constBuilderCall = "::headrace::hr::" # name # "Attr::get($_builder.getContext(), $0)";
}

def FunctionAttr : RuntimeEnum<"Function", "function", "::headrace::Function"> {
  let summary = "an elementwise function";
  let description = [{
    `"cast"`, `"bitcast"`, `"select"`, or a row of `runtime/evaluator/Functions.def`, such as
    `"add"`. The row has the function's arity and the element types that it takes.
  }];
}

def RelationAttr : RuntimeEnum<"Relation", "relation", "::headrace::format::Relation"> {
  let summary = "a relation between two sizes";
  let description = [{
    `"Equal"`, `"NotEqual"`, `"AtMost"`, or `"Broadcastable"`: equal, unless one of them is 1.
  }];
}

def CollectiveKindAttr
    : RuntimeEnum<"CollectiveKind", "collective_kind", "::headrace::format::CollectiveKind"> {
  let summary = "a kind of collective";
  let description = [{
    `"AllReduce"`, `"ReduceScatter"`, `"AllGather"`, `"AllToAll"`, `"Halo"`, `"Transfer"`,
    `"Lookup"`, `"Route"` or `"OwnBlock"`.
  }];
}

def PrimitiveKindAttr : RuntimeEnum<"PrimitiveKind", "primitive", "::headrace::PrimitiveKind"> {
  let summary = "a primitive of the reference evaluator";
  let description = [{ The name of the primitive's op, such as `"reduce"`. }];
}
