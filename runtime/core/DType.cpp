#include "runtime/core/DType.h"

#include <algorithm>
#include <array>
#include <string>

namespace headrace {
namespace {

struct Traits {
  const char *name = nullptr;
  size_t size = 0;
  unsigned family = 0;
};

constexpr auto traits = [] {
  std::array<Traits, 256> table;
  auto row = [&](DType dtype, Traits traits) { table[static_cast<size_t>(dtype)] = traits; };
  row(DType::Bool, {"bool", 1, Bools});
  row(DType::Int8, {"int8", 1, SignedInts});
  row(DType::Int16, {"int16", 2, SignedInts});
  row(DType::Int32, {"int32", 4, SignedInts});
  row(DType::Int64, {"int64", 8, SignedInts});
  row(DType::UInt8, {"uint8", 1, UnsignedInts});
  row(DType::UInt16, {"uint16", 2, UnsignedInts});
  row(DType::UInt32, {"uint32", 4, UnsignedInts});
  row(DType::UInt64, {"uint64", 8, UnsignedInts});
  row(DType::Float16, {"float16", 2, Floats});
  row(DType::BFloat16, {"bfloat16", 2, Floats});
  row(DType::Float32, {"float32", 4, Floats});
  row(DType::Float64, {"float64", 8, Floats});
  row(DType::Complex64, {"complex64", 8, Complexes});
  row(DType::Complex128, {"complex128", 16, Complexes});
  row(DType::String, {"string", sizeof(std::string), Strings});
  row(DType::Resource, {"resource", 0, Handles});
  row(DType::Variant, {"variant", 0, Handles});
  return table;
}();

const Traits &traitsOf(DType dtype) { return traits[static_cast<size_t>(dtype)]; }

} // namespace

std::optional<DType> dtypeFromCode(int64_t code) {
  if (code < 0 || code >= std::ssize(traits) || !traits[code].name)
    return std::nullopt;
  return static_cast<DType>(code);
}

const char *nameOf(DType dtype) { return traitsOf(dtype).name; }

std::optional<DType> dtypeNamed(std::string_view name) {
  auto isNamed = [&](const Traits &row) { return row.name && row.name == name; };
  return dtypeFromCode(std::ranges::find_if(traits, isNamed) - traits.begin());
}

size_t sizeOf(DType dtype) { return traitsOf(dtype).size; }

bool isIn(DType dtype, unsigned families) { return (traitsOf(dtype).family & families) != 0; }

} // namespace headrace
