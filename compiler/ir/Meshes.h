/// What a module says about its meshes.
#pragma once

#include "compiler/ir/Pass.h"
#include "runtime/core/Mesh.h"

namespace headrace {

/// On the module, the meshes as `Mesh::parse` reads them.
constexpr StringLiteral meshesAttr = "hr.meshes";
/// On the module, by a variable's name, or on an argument: the mesh and then the axes that it is
/// given. Once layouts are propagated, each op has a list of them: for its results or, if none is a
/// tensor, for what it writes or where it runs.
constexpr StringLiteral layoutAttr = "hr.layout";

/// Of the module around `op`; empty if the model is not sharded.
inline std::vector<Mesh> meshesOf(Operation *op) {
  std::vector<Mesh> meshes;
  auto module = isa<ModuleOp>(op) ? cast<ModuleOp>(op) : op->getParentOfType<ModuleOp>();
  if (auto texts = module->getAttrOfType<ArrayAttr>(meshesAttr))
    for (StringRef text : texts.getAsValueRange<StringAttr>())
      meshes.push_back(Mesh::parse(text));
  return meshes;
}

/// On the function, for reports: lists of a name, a whole shape and a layout.
constexpr StringLiteral nodeLayoutsAttr = "hr.node_layouts",
                        weightLayoutsAttr = "hr.weight_layouts";
/// On the function. Dialect.td says what each holds.
constexpr StringLiteral inputLayoutsAttr = "hr.input_layouts",
                        outputLayoutsAttr = "hr.output_layouts", plannedAttr = "hr.planned";
/// On the module, for the cost model.
constexpr StringLiteral linkAttr = "hr.link", typicalShapesAttr = "hr.typical_shapes";

/// Has `to` run on the devices that `from` does.
inline void copyMesh(Operation *from, Operation *to) {
  if (Attribute mesh = from->getAttr(hr::meshAttr))
    to->setAttr(hr::meshAttr, mesh);
}

inline DenseI32ArrayAttr toAttribute(const Layout &layout, MLIRContext *context) {
  SmallVector<int32_t> numbers = {layout.mesh};
  llvm::append_range(numbers, layout.axes);
  return DenseI32ArrayAttr::get(context, numbers);
}

inline Layout toLayout(Attribute attribute) {
  ArrayRef<int32_t> numbers = cast<DenseI32ArrayAttr>(attribute).asArrayRef();
  return {numbers.front(), numbers.drop_front().vec()};
}

} // namespace headrace
