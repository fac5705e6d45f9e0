#include "runtime/evaluator/Wide.h"

#include "runtime/core/Error.h"

#include <algorithm>
#include <bit>
#include <limits>

namespace headrace {
namespace {

struct BFloat16 {
  uint16_t bits;

  explicit BFloat16(float value) {
    auto all = std::bit_cast<uint32_t>(value);
    uint32_t nearestEven = all + 0x7fff + (all >> 16 & 1);
    bits = (std::isnan(value) ? all | 0x400000 : nearestEven) >> 16;
  }
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

template <typename T>
constexpr bool isComplex = requires(T value) { value.imag(); };
template <typename T>
constexpr bool is16BitFloat = std::is_same_v<T, BFloat16> || std::is_same_v<T, _Float16>;

/// C++ leaves a value out of range undefined. This is what TensorFlow gives on x86.
template <typename To>
To floatToInteger(double value) {
  if (std::is_same_v<To, uint64_t> && value >= 0x1p63)
    return value < 0x1p64 ? static_cast<To>(value) : 0;
  using Through =
      std::conditional_t<sizeof(To) < 4 || std::is_same_v<To, int32_t>, int32_t, int64_t>;
  constexpr Through lowest = std::numeric_limits<Through>::min();
  bool fits = std::abs(value) < -static_cast<double>(lowest);
  return static_cast<To>(fits ? static_cast<Through>(value) : lowest);
}

template <typename To, typename From>
To convert(From value) {
  if constexpr (is16BitFloat<From>)
    return convert<To>(static_cast<float>(value));
  else if constexpr (isComplex<From> && isComplex<To>)
    return To(value.real(), value.imag());
  else if constexpr (isComplex<From>)
    return convert<To>(value.real());
  else if constexpr (isComplex<To>)
    return To(convert<typename To::value_type>(value));
  else if constexpr (is16BitFloat<To>)
    return To(static_cast<float>(value));
  else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                     !std::is_same_v<To, bool>)
    return floatToInteger<To>(value);
  else
    return static_cast<To>(value);
}

/// Calls `visit` with a typed pointer to the tensor's elements.
template <typename Visit>
void withElements(const Tensor &tensor, Visit visit) {
  auto as = [&]<typename T>(T *) { visit(static_cast<T *>(tensor.data)); };
  switch (tensor.dtype) {
#define HR_CASE(Name, T)                                                                           \
  case DType::Name:                                                                                \
    return as(std::add_pointer_t<T>());
    HR_CASE(Bool, bool)
    HR_CASE(Int8, int8_t)
    HR_CASE(Int16, int16_t)
    HR_CASE(Int32, int32_t)
    HR_CASE(Int64, int64_t)
    HR_CASE(UInt8, uint8_t)
    HR_CASE(UInt16, uint16_t)
    HR_CASE(UInt32, uint32_t)
    HR_CASE(UInt64, uint64_t)
    HR_CASE(Float16, _Float16)
    HR_CASE(BFloat16, BFloat16)
    HR_CASE(Float32, float)
    HR_CASE(Float64, double)
    HR_CASE(Complex64, std::complex<float>)
    HR_CASE(Complex128, Complex)
#undef HR_CASE
  default:
    fail(Fault::Internal, "arithmetic on a tensor of {}", nameOf(tensor.dtype));
  }
}

} // namespace

template <typename W>
void widen(const Tensor &tensor, int64_t begin, std::span<W> values) {
  withElements(tensor, [&]<typename T>(T *elements) {
    std::transform(elements + begin, elements + begin + values.size(), values.begin(),
                   convert<W, T>);
  });
}

template <typename W>
void narrow(std::span<const W> values, const Tensor &tensor, int64_t begin) {
  withElements(tensor, [&]<typename T>(T *elements) {
    std::ranges::transform(values, elements + begin, convert<T, W>);
  });
}

template void widen(const Tensor &, int64_t, std::span<double>);
template void widen(const Tensor &, int64_t, std::span<Complex>);
template void widen(const Tensor &, int64_t, std::span<int64_t>);
template void widen(const Tensor &, int64_t, std::span<uint64_t>);
template void narrow(std::span<const double>, const Tensor &, int64_t);
template void narrow(std::span<const Complex>, const Tensor &, int64_t);
template void narrow(std::span<const int64_t>, const Tensor &, int64_t);
template void narrow(std::span<const uint64_t>, const Tensor &, int64_t);

} // namespace headrace
