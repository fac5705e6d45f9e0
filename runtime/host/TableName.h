#pragma once

#include "runtime/core/Tensor.h"

namespace headrace::host {

/// What a table's name says about it, so that an op needs nothing but the handle.
///
///   static string int64 [] container/words
struct TableName {
  bool isMutable = false;
  DType keyType = DType::Int64, valueType = DType::Int64;
  Shape valueShape;
  std::string label; ///< Tells the tables of a model apart.

  std::string text() const;
  /// Fails on a string that `text` cannot have given.
  static TableName parse(std::string_view text);
};

} // namespace headrace::host
