#include "runtime/model/Narrow.h"

#include "runtime/core/Error.h"

#include <cmath>

namespace headrace {

Tensor narrow(DType given, const Shape &shape, const void *values, const char *role,
              std::string_view name) {
  Tensor tensor = Tensor::allocate(given == DType::Int64 ? DType::Int32 : DType::Float32, shape);
  auto convert = [&]<typename To>(const auto *next, std::span<To> elements) {
    for (To &element : elements) {
      auto value = *next++;
      element = static_cast<To>(value);
      if (std::is_integral_v<To> ? element != value : std::isinf(element) && !std::isinf(value))
        fail(Fault::Input, "{} '{}' holds {}, which does not fit the expected type {}", role, name,
             value, nameOf(tensor.dtype));
    }
  };
  if (given == DType::Int64)
    convert(static_cast<const int64_t *>(values), tensor.elements<int32_t>());
  else
    convert(static_cast<const double *>(values), tensor.elements<float>());
  return tensor;
}

} // namespace headrace
