#include "runtime/host/Rows.h"

#include "runtime/core/Error.h"
#include "runtime/evaluator/Wide.h"

#include <algorithm>
#include <numeric>

namespace headrace::host {
namespace {

template <typename T>
Tensor adopt(DType dtype, std::vector<T> values) {
  auto owner = std::make_shared<std::vector<T>>(std::move(values));
  return {dtype, {std::ssize(*owner)}, owner->data(), owner};
}

} // namespace

IndexList::IndexList(const Tensor &tensor) {
  if (tensor.dtype == DType::Int64) {
    values = tensor.elements<const int64_t>();
    return;
  }
  wide = Tensor::allocate(DType::Int64, {tensor.size()});
  widen(tensor, 0, wide.elements<int64_t>());
  values = wide.elements<const int64_t>();
}

IndexList rowSplits(const Tensor &splits, int64_t valueCount) {
  IndexList list(splits);
  if (list.size() == 0 || list[0] != 0 || list[list.size() - 1] != valueCount ||
      !std::ranges::is_sorted(list))
    fail(Fault::Run, "the row splits must ascend from 0 to {}, the number of values", valueCount);
  return list;
}

std::vector<int64_t> firstIntegers(int64_t count) {
  std::vector<int64_t> values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

Tensor indexVector(std::vector<int64_t> values, DType dtype) {
  if (dtype == DType::Int64 && !values.empty())
    return adopt(dtype, std::move(values));
  Tensor tensor = Tensor::allocate(dtype, {std::ssize(values)});
  for (int64_t value : values)
    if (!std::in_range<int32_t>(value))
      fail(Fault::Run, "the index {} does not fit {}", value, nameOf(dtype));
  narrow<int64_t>(values, tensor);
  return tensor;
}

Tensor indexMatrix(std::vector<int64_t> values, int64_t columns) {
  Tensor tensor = indexVector(std::move(values));
  tensor.shape = {tensor.shape[0] / columns, columns};
  return tensor;
}

Tensor stringVector(std::vector<std::string> values) {
  return adopt(DType::String, std::move(values));
}

Shape joined(Shape first, std::span<const int64_t> second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Shape withRows(int64_t rows, Shape shape) {
  shape[0] = rows;
  return shape;
}

int64_t rowWidth(const Tensor &tensor) { return elementCount(std::span(tensor.shape).subspan(1)); }

RowCopier::RowCopier(const Tensor &source, const Tensor &target, int64_t width)
    : dtype(source.dtype), source(static_cast<const char *>(source.data)),
      target(static_cast<char *>(target.data)), width(width), rowBytes(width * sizeOf(dtype)) {}

void RowCopier::gather(std::span<const int64_t> rows) const {
  for (int64_t to = 0; to < std::ssize(rows); ++to)
    (*this)(rows[to], to);
}

void RowCopier::scatter(std::span<const int64_t> rows) const {
  // No write can alias a local copy, so its fields stay in registers.
  RowCopier copy = *this;
  for (int64_t from = 0; int64_t to : rows)
    copy(from++, to);
}

void RowCopier::repeat(int64_t to, int64_t rows) const {
  if (rows <= 0)
    return;
  (*this)(0, to);
  RowCopier within = *this;
  within.source = target;
  // The run that is copied doubles, but only while it stays in the L1 cache.
  constexpr int64_t cachedBytes = 1 << 13;
  for (int64_t done = 1, run = 1; done < rows; run = run * rowBytes < cachedBytes ? done : run) {
    within(to, to + done, std::min(run, rows - done));
    done += run;
  }
}

Tensor gatherRows(const Tensor &source, std::span<const int64_t> rows) {
  Tensor result = Tensor::allocate(source.dtype, withRows(std::ssize(rows), source.shape));
  RowCopier(source, result).gather(rows);
  return result;
}

} // namespace headrace::host
