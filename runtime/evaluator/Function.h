#pragma once

#include "runtime/core/DType.h"

#include <string_view>

namespace headrace {

/// An elementwise function. Files store its name, so the numbers are free to change.
enum class Function : uint8_t {
  Cast,
  Select,  ///< a ? b : c
  Bitcast, ///< Between types of one size.
#define HR_FUNCTION(Name, ...) Name,
#include "runtime/evaluator/Functions.def"
};

struct FunctionTraits {
  enum class Result : uint8_t { Same, Bool, Any };

  const char *name;
  unsigned arity;
  unsigned families; ///< Of the last operand, and of all others but Select's condition.
  Result result;
  unsigned cost;
};

const FunctionTraits &traitsOf(Function function);

std::optional<Function> functionNamed(std::string_view name);

/// The error that `function` gives for some operands of type `dtype`, or null if there is none.
const char *failureOf(Function function, DType dtype);

} // namespace headrace
