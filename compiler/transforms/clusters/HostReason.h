#pragma once

#include "compiler/ir/Pass.h"

namespace headrace {

/// Whether the CPU's kernels can do `primitive` on complex64.
inline bool hasComplexKernel(Operation *primitive) {
  using enum Function;
  if (auto op = dyn_cast<hr::ElementwiseOp>(primitive))
    return !llvm::is_contained({Asin, Acos, Atan, Asinh, Acosh, Atanh}, hr::functionOf(op));
  return isa<hr::TransposeOp, hr::ReshapeOp, hr::BroadcastOp, hr::SliceOp, hr::PadOp, hr::ConcatOp,
             hr::GatherOp, hr::UpdateSliceOp>(primitive);
}

/// Why `primitive` runs on the host, whichever back end compiles the others; or empty.
inline std::string hostReasonOf(Operation *primitive, bool takesComplex64 = false) {
  if (auto reason = primitive->getAttrOfType<StringAttr>(hr::hostReasonAttr))
    return reason.str();
  for (Value value : llvm::concat<Value>(primitive->getOperands(), primitive->getResults()))
    if (isa<TensorType>(value.getType()) && !isIn(dtypeOf(value), Reals | Bools) &&
        !(takesComplex64 && dtypeOf(value) == DType::Complex64))
      return fmt::format("no kernel takes {}", nameOf(dtypeOf(value)));
  return "";
}

} // namespace headrace
