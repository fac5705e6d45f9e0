#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace headrace {

/// Element types, numbered as in TensorFlow. Tensors hold neither resources nor variants; graphs
/// mention them.
enum class DType : uint8_t {
  Float32 = 1,
  Float64 = 2,
  Int32 = 3,
  UInt8 = 4,
  Int16 = 5,
  Int8 = 6,
  String = 7,
  Complex64 = 8,
  Int64 = 9,
  Bool = 10,
  BFloat16 = 14,
  UInt16 = 17,
  Complex128 = 18,
  Float16 = 19,
  Resource = 20,
  Variant = 21,
  UInt32 = 22,
  UInt64 = 23,
};

/// Families of element types, as bits.
enum Family : uint8_t {
  Bools = 1,
  SignedInts = 2,
  UnsignedInts = 4,
  Floats = 8,
  Complexes = 16,
  Strings = 32,
  Handles = 64,
  Ints = SignedInts | UnsignedInts,
  Reals = Ints | Floats,
  Inexacts = Floats | Complexes,
  Numbers = Reals | Complexes,
  Values = Numbers | Bools | Strings,
};

/// The type with TensorFlow's number `code`, if Headrace has it.
std::optional<DType> dtypeFromCode(int64_t code);

const char *nameOf(DType dtype);
std::optional<DType> dtypeNamed(std::string_view name);

/// Bytes in one element of a Tensor, whose strings are `std::string`.
size_t sizeOf(DType dtype);

/// Whether `dtype` is in one of `families`.
bool isIn(DType dtype, unsigned families);

} // namespace headrace
