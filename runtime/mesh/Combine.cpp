#include "runtime/mesh/Combine.h"

#include "runtime/core/Error.h"
#include "runtime/evaluator/Wide.h"

#include <algorithm>

namespace headrace {
namespace {

template <Function function, typename T>
T apply(T a, T b) {
  if constexpr (function == Function::Add)
    return a + b;
  else if constexpr (function == Function::Mul)
    return a * b;
  else if constexpr (function == Function::Max)
    return a < b || b != b ? b : a;
  else if constexpr (function == Function::Min)
    return b < a || b != b ? b : a;
  else if constexpr (function == Function::And)
    return a & b;
  else
    return a | b;
}

template <Function function, typename T>
void combineAs(const char *a, const char *b, char *result, int64_t bytes) {
  auto *left = reinterpret_cast<const T *>(a), *right = reinterpret_cast<const T *>(b);
  auto *out = reinterpret_cast<T *>(result);
  // An element depends only on those at its own index.
#pragma clang loop vectorize(assume_safety)
  for (size_t i = 0; i < bytes / sizeof(T); ++i)
    out[i] = apply<function>(left[i], right[i]);
}

template <Function function, DType dtype>
void combineHalves(const char *a, const char *b, char *result, int64_t bytes) {
  constexpr int64_t chunk = 256;
  std::array<double, chunk> left{}, right{};
  for (int64_t begin = 0; begin < bytes / 2; begin += chunk) {
    size_t count = std::min(chunk, bytes / 2 - begin);
    widen<double>({dtype, {}, const_cast<char *>(a)}, begin, {left.data(), count});
    widen<double>({dtype, {}, const_cast<char *>(b)}, begin, {right.data(), count});
    for (size_t i = 0; i < count; ++i)
      left[i] = apply<function>(left[i], right[i]);
    narrow<double>({left.data(), count}, {dtype, {}, result}, begin);
  }
}

template <Function function, typename T>
void combineComplex(const char *a, const char *b, char *result, int64_t bytes) {
  auto *left = reinterpret_cast<const std::complex<T> *>(a);
  size_t count = bytes / sizeof(*left);
  std::transform(left, left + count, reinterpret_cast<decltype(left)>(b),
                 reinterpret_cast<std::complex<T> *>(result), apply<function, std::complex<T>>);
}

template <Function function>
Combiner arithmetic(DType dtype) {
  if constexpr (function == Function::Add || function == Function::Mul)
    if (isIn(dtype, Complexes))
      return dtype == DType::Complex64 ? combineComplex<function, float>
                                       : combineComplex<function, double>;
  switch (dtype) {
#define HR_CASE(Name, T)                                                                           \
  case DType::Name:                                                                                \
    return combineAs<function, T>;
    HR_CASE(Int8, int8_t)
    HR_CASE(Int16, int16_t)
    HR_CASE(Int32, int32_t)
    HR_CASE(Int64, int64_t)
    HR_CASE(UInt8, uint8_t)
    HR_CASE(UInt16, uint16_t)
    HR_CASE(UInt32, uint32_t)
    HR_CASE(UInt64, uint64_t)
    HR_CASE(Float32, float)
    HR_CASE(Float64, double)
#undef HR_CASE
  case DType::Float16:
    return combineHalves<function, DType::Float16>;
  case DType::BFloat16:
    return combineHalves<function, DType::BFloat16>;
  default:
    return nullptr;
  }
}

Combiner find(Function function, DType dtype) {
  bool isBool = dtype == DType::Bool, hasBits = isIn(dtype, Ints | Bools);
  Combiner both = combineAs<Function::And, uint8_t>, either = combineAs<Function::Or, uint8_t>;
  switch (function) {
  case Function::Add:
    return arithmetic<Function::Add>(dtype);
  case Function::Mul:
    return arithmetic<Function::Mul>(dtype);
  case Function::Max:
    return isBool ? either : arithmetic<Function::Max>(dtype);
  case Function::Min:
    return isBool ? both : arithmetic<Function::Min>(dtype);
  case Function::And:
    return hasBits ? both : nullptr;
  case Function::Or:
    return hasBits ? either : nullptr;
  default:
    return nullptr;
  }
}

/// A tile of each partial result stays in the cache while the parts are folded into it.
constexpr int64_t tileBytes = 4096;

/// Folds the parts' `bytes` from `begin` of run `index`. Returns where the result is, which is
/// `target` unless there is only one part.
const char *foldTile(Combiner combiner, std::span<const Box> parts, int64_t index, int64_t begin,
                     int64_t bytes, char *target) {
  if (parts.size() == 1)
    return (index == 0 ? parts[0].data : parts[0].runAt(index)) + begin;
  alignas(64) std::array<char, tileBytes> spare;
  size_t cut = firstHalfOf(parts.size());
  const char *left = foldTile(combiner, parts.first(cut), index, begin, bytes, target);
  combiner(left, foldTile(combiner, parts.subspan(cut), index, begin, bytes, spare.data()), target,
           bytes);
  return target;
}

} // namespace

Combiner combinerOf(Function function, DType dtype) {
  Combiner combiner = find(function, dtype);
  if (!combiner)
    fail(Fault::Unsupported, "devices cannot combine {} values with '{}'", nameOf(dtype),
         traitsOf(function).name);
  return combiner;
}

void combine(Combiner combiner, std::span<const Box> parts, const Box &result) {
  if (parts.size() == 1)
    return parts.front().copyTo(result);
  bool isDense = result.isDense() && std::ranges::all_of(parts, &Box::isDense);
  int64_t runs = isDense ? 1 : result.runs(), run = isDense ? result.bytes() : result.run;
  for (int64_t index = 0; index < runs; ++index)
    for (int64_t begin = 0; begin < run; begin += tileBytes)
      foldTile(combiner, parts, index, begin, std::min(tileBytes, run - begin),
               result.runAt(index) + begin);
}

} // namespace headrace
