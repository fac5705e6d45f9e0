#pragma once

#include "compiler/codegen/lower/Kernel.h"

namespace headrace {

/// What follows an anchor, over the anchor's whole result. A generator clones the part of it that
/// each of its tiles has computed.
class Epilogue {
public:
  /// `shape` has the elements of the anchor's result, in their order.
  Epilogue(Kernel &kernel, Operation *anchor, ArrayRef<Size> shape);
  Epilogue(const Epilogue &) = delete;
  Epilogue &operator=(const Epilogue &) = delete;
  ~Epilogue() { whole->erase(); }

  /// Finishes the tile at `origin`, which extends along axis `rowAxis` and the last, and whose
  /// values are in `tile`.
  void apply(ArrayRef<Size> origin, int64_t rowAxis, ArrayRef<Size> extents, const View &tile);

private:
  Kernel &kernel;
  Axes axes; ///< The axis of each of the op's loops.
  linalg::GenericOp whole;
};

} // namespace headrace
