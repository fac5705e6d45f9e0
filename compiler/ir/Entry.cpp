#include "compiler/ir/Entry.h"

namespace headrace {

std::unique_ptr<format::InputPatternT> InputPattern::toFormat() const {
  auto pattern = std::make_unique<format::InputPatternT>();
  pattern->absent = isAbsent;
  pattern->shape = shape;
  pattern->specialized = value != nullptr;
  if (value)
    pattern->value = toLiteral(toTensor(value)).bytes;
  return pattern;
}

ArrayRef<int64_t> outputsOfVaryingRank(func::FuncOp function) {
  auto outputs = function->getAttrOfType<DenseI64ArrayAttr>(varyingRanksAttr);
  return outputs ? outputs.asArrayRef() : ArrayRef<int64_t>();
}

SmallVector<InputPattern> inputPatternsOf(ModuleOp module) {
  SmallVector<InputPattern> patterns;
  auto list = module->getAttrOfType<ArrayAttr>(inputsAttr);
  for (Attribute item : list ? list.getValue() : ArrayRef<Attribute>()) {
    auto fields = cast<DictionaryAttr>(item);
    auto shape = fields.getAs<DenseI64ArrayAttr>("shape");
    patterns.push_back({!shape, shape ? shape.asArrayRef().vec() : Shape(),
                        fields.getAs<DenseElementsAttr>("value")});
  }
  return patterns;
}

void setInputPatterns(ModuleOp module, ArrayRef<InputPattern> patterns) {
  mlir::Builder attributes(module);
  SmallVector<Attribute> list;
  for (const InputPattern &pattern : patterns) {
    NamedAttrList fields;
    if (!pattern.isAbsent)
      fields.append("shape", attributes.getDenseI64ArrayAttr(pattern.shape));
    if (pattern.value)
      fields.append("value", pattern.value);
    list.push_back(fields.getDictionary(module.getContext()));
  }
  module->setAttr(inputsAttr, attributes.getArrayAttr(list));
}

} // namespace headrace
