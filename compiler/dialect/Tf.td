include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/BuiltinTypeInterfaces.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Tf_Dialect : Dialect {
  let name = "tf";
  let cppNamespace = "::headrace::tf";
  let summary = "TensorFlow's ops. They stay generic; the op table says what each is";
  let dependentDialects = ["TfTypeDialect"];
  let hasOperationInterfaceFallback = 1;
}

def TfType_Dialect : Dialect {
  let name = "tf_type";
  let cppNamespace = "::headrace::tf";
  let summary = "TensorFlow's types and attributes, spelled as it prints them";
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
}

def StringType : TypeDef<TfType_Dialect, "String", [MemRefElementTypeInterface]> {
  let mnemonic = "string";
}

class HandleType<string name, string spelling> : TypeDef<TfType_Dialect, name> {
  let mnemonic = spelling;
  let parameters = (ins OptionalArrayRefParameter<"::mlir::Type">:$contents);
  let assemblyFormat = "(`<` $contents^ `>`)?";
}
def ResourceType : HandleType<"Resource", "resource">;
def VariantType : HandleType<"Variant", "variant">;

def ShapeAttr : AttrDef<TfType_Dialect, "Shape"> {
  let mnemonic = "shape";
  let summary = "A shape such as <?x3>, or <*> for an unknown rank";
  let parameters = (ins ArrayRefParameter<"int64_t">:$sizes, "bool":$ranked);
  let hasCustomAssemblyFormat = 1;
}

def TfDevice_Dialect : Dialect {
  let name = "tf_device";
  let cppNamespace = "::headrace::tf";
  let summary = "Where ops run";
}

def ClusterOp : Op<TfDevice_Dialect, "cluster",
                   [RecursiveMemoryEffects, SingleBlock, NoRegionArguments]> {
  let summary = "Ops that are compiled together. They use values from outside directly";
  let results = (outs Variadic<AnyType>:$results);
  let regions = (region SizedRegion<1>:$region);
}

def ReturnOp : Op<TfDevice_Dialect, "return", [Pure, Terminator, HasParent<"ClusterOp">]> {
  let summary = "Gives a cluster its results";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}
