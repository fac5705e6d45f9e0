// Lookup tables. A table's node becomes a declaration on the function, and its handle a string.

#include "compiler/frontend/tensorflow/ops/host/Expect.h"
#include "compiler/ir/TableDeclarations.h"

namespace headrace {
namespace {

/// Whether a table's values are scalars or vectors. A dense table's may be either.
enum class Holds : uint8_t { Scalars, Vectors, Either };

TableSpec declared(const TfOp &op, std::string label, bool isMutable, Holds holds) {
  DType keyType = typeAttribute(op, "key_dtype", {DType::String, DType::Int32, DType::Int64});
  Shape valueShape;
  if (holds != Holds::Scalars) {
    valueShape = op.partialShape("value_shape").value_or(Shape());
    if (valueShape.empty() ? holds == Holds::Vectors : valueShape.size() != 1 || valueShape[0] < 0)
      fail(Fault::Model, "its value_shape is {}; expected that of a vector", describe(valueShape));
  }
  if (op.operandCount() > 0 && expect(op, 0, keyType).rank() > 0)
    fail(Fault::Unsupported, "each of its keys is a vector; expected scalars");
  TableSpec spec =
      TableSpec::make(std::move(label), isMutable, keyType, op.dtype("value_dtype"), valueShape);
  declareTable(op.source()->getParentOfType<func::FuncOp>(), spec);
  return spec;
}

Rewrite tableHandle(bool isMutable, Holds holds = Holds::Scalars) {
  return [=](const TfOp &op) -> Results {
    // With no name to share, a table belongs to its node.
    StringRef name = op.text("shared_name"), container = op.text("container");
    if (name.empty())
      name = nodeOf(op.source()->getLoc());
    std::string label = container.empty() ? name.str() : (container + "/" + name).str();
    return stringScalar(op.builder(), declared(op, label, isMutable, holds).handle);
  };
}

/// An anonymous table is new each time that its op runs, so it is a mutable one that the op
/// empties.
Rewrite freshTable(Holds holds) {
  return [holds](const TfOp &op) -> Results {
    GraphBuilder &builder = op.builder();
    std::string label = fmt::format("anonymous/{}/{}", nodeOf(op.source()->getLoc()).str(),
                                    tablesOf(op.source()->getParentOfType<func::FuncOp>()).size());
    TableSpec spec = declared(op, label, /*isMutable=*/true, holds);
    Array handle = stringScalar(builder, spec.handle);
    Sizes values = joined({Size(0), Sizes(ArrayRef(spec.valueShape))});
    callHost(
        builder, "LookupTableImport",
        {handle, zeros(builder, spec.keyType, Size(0)), zeros(builder, spec.valueType, values)}, {},
        {}, Effect::Writes);
    return handle;
  };
}

/// A dense table's export and import are its buckets, and Headrace's tables have other ones.
void refuseBuckets(const TfOp &op) {
  if (Operation *table = op.source()->getOperand(0).getDefiningOp();
      table && tf::nameOf(table).contains("DenseHashTable"))
    fail(Fault::Unsupported, "it takes or gives the buckets of a dense table");
}

Array handleOf(const TfOp &op) { return expectStrings(op, 0, 0); }

/// The shape of one value. Where the table is chosen while the model runs, this takes it for a
/// scalar, and the call fails if it is not.
Sizes valueShapeOf(const TfOp &op) {
  std::optional<std::string> handle = knownText(handleOf(op));
  Shape shape = handle ? tableWithHandle(op.source(), *handle).valueShape : Shape();
  return {shape.begin(), shape.end()};
}

Results lookUp(const TfOp &op) {
  Sizes shape = op[1].shape();
  shape.append(valueShapeOf(op));
  return callHost(op.builder(), "LookupTableFind", op.operands(), {}, {{op[2].dtype(), shape}},
                  Effect::Reads);
}

Results countEntries(const TfOp &op) {
  return callHost(op.builder(), "LookupTableSize", handleOf(op), {}, {{DType::Int64, Sizes()}},
                  Effect::Reads);
}

Results exportEntries(const TfOp &op) {
  refuseBuckets(op);
  HostResult keys(op.dtype("Tkeys"), {Extent::found(0)});
  HostResult values(op.dtype("Tvalues"), {Extent::found(0)});
  llvm::append_range(values.extents, valueShapeOf(op));
  return callHost(op.builder(), "LookupTableExport", handleOf(op), {}, {keys, values},
                  Effect::Reads);
}

/// The table checks the keys and values against its own types.
Rewrite change(StringRef kernel) {
  return [kernel](const TfOp &op) -> Results {
    handleOf(op);
    if (kernel == "LookupTableImport")
      refuseBuckets(op);
    return callHost(op.builder(), kernel, op.operands(), {}, {}, Effect::Writes);
  };
}

Results importFile(const TfOp &op) {
  NamedAttrList settings;
  for (StringRef name : {"key_index", "value_index", "vocab_size", "delimiter", "offset"})
    settings.set(name, op.attribute(name));
  return callHost(op.builder(), "InitializeTableFromTextFile",
                  {handleOf(op), expectStrings(op, 1, 0)}, settings.getAttrs(), {}, Effect::Writes);
}

OpDefs tableOps() {
  std::vector<Default> naming = {{"container", ""}, {"shared_name", ""}}, withShape = naming;
  withShape.emplace_back("value_shape", formats::Attribute{PartialShape(Shape())});
  std::vector<Default> file = {{"vocab_size", -1}, {"delimiter", "\t"}, {"offset", 0}};
  StringRef reference = "-> table_handle:string", resource = "-> table_handle:resource";
  StringRef dense = "empty_key, deleted_key -> table_handle:resource";
  StringRef exports = "table_handle -> keys:Tkeys, values:Tvalues";
  StringRef finds = "table_handle, keys, default_value -> values:Tout";
  StringRef stores = "table_handle, keys, values ->", reads = "table_handle, filename ->";
  Rewrite import = change("LookupTableImport");
  return {
      {"HashTable", reference, tableHandle(false), naming},
      {"HashTableV2", resource, tableHandle(false), naming},
      {"MutableHashTableV2", resource, tableHandle(true), naming},
      {"MutableHashTableOfTensorsV2", resource, tableHandle(true, Holds::Vectors), withShape},
      {"MutableHashTable", reference, tableHandle(true), naming},
      {"MutableHashTableOfTensors", reference, tableHandle(true, Holds::Vectors), withShape},
      {"MutableDenseHashTable", "empty_key -> table_handle:string",
       tableHandle(true, Holds::Either), withShape},
      {"MutableDenseHashTableV2", dense, tableHandle(true, Holds::Either), withShape},
      {"AnonymousHashTable", resource, freshTable(Holds::Scalars), {}, Effect::Writes},
      {"AnonymousMutableHashTable", resource, freshTable(Holds::Scalars), {}, Effect::Writes},
      {"AnonymousMutableHashTableOfTensors", resource, freshTable(Holds::Vectors), withShape,
       Effect::Writes},
      {"AnonymousMutableDenseHashTable", dense, freshTable(Holds::Either), withShape,
       Effect::Writes},

      {"LookupTableFind", finds, lookUp, {}, Effect::Reads},
      {"LookupTableFindV2", finds, lookUp, {}, Effect::Reads},
      {"LookupTableSize", "table_handle -> size:int64", countEntries, {}, Effect::Reads},
      {"LookupTableSizeV2", "table_handle -> size:int64", countEntries, {}, Effect::Reads},
      {"LookupTableExport", exports, exportEntries, {}, Effect::Reads},
      {"LookupTableExportV2", exports, exportEntries, {}, Effect::Reads},

      {"InitializeTable", stores, import, {}, Effect::Writes},
      {"InitializeTableV2", stores, import, {}, Effect::Writes},
      {"InitializeTableFromTextFile", reads, importFile, file, Effect::Writes},
      {"InitializeTableFromTextFileV2", reads, importFile, file, Effect::Writes},
      {"LookupTableImport", stores, import, {}, Effect::Writes},
      {"LookupTableImportV2", stores, import, {}, Effect::Writes},
      {"LookupTableInsert", stores, change("LookupTableInsert"), {}, Effect::Writes},
      {"LookupTableInsertV2", stores, change("LookupTableInsert"), {}, Effect::Writes},
      {"LookupTableRemoveV2",
       "table_handle, keys ->",
       change("LookupTableRemove"),
       {},
       Effect::Writes},
  };
}

const OpFamily tableFamily(Tier::Host, tableOps);

} // namespace
} // namespace headrace
