// The primitives that go through their elements in order.

#include "runtime/evaluator/Philox.h"
#include "runtime/evaluator/Rules.h"
#include "runtime/evaluator/Scalars.h"
#include "runtime/program/Messages.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

namespace headrace::evaluator {
namespace {

void *elementAt(const Tensor &tensor, int64_t offset) {
  return static_cast<char *>(tensor.data) + offset * sizeOf(tensor.dtype);
}

} // namespace

void scatter(const Primitive &primitive, Operands operands, const Tensor &result) {
  const Tensor &updates = operands.tensors[2];
  bool skipsNegative = primitive.attributes[0][0] != 0;
  int64_t width = productOf(result.shape, 1, result.rank());
  auto forEachRow = [&](auto update) {
    int64_t from = 0;
    for (int64_t row : widened<int64_t>(operands.tensors[1])) {
      if (row >= result.shape[0] || (row < 0 && !skipsNegative))
        fail(Fault::Run, indexOutOfRange, row, result.shape[0]);
      if (row >= 0)
        update(from, row * width);
      from += width;
    }
  };
  if (result.data != operands.tensors[0].data)
    result.copyFrom(operands.tensors[0].data);
  if (primitive.function == Function::Cast)
    return forEachRow([&](int64_t from, int64_t to) {
      copyElements(result.dtype, elementAt(updates, from), width, elementAt(result, to));
    });
  withWideType(result.dtype, [&]<typename W>(W) {
    ScalarFunction<W> combine = scalarFunction<W>(primitive.function);
    std::vector<W> values = widened<W>(updates);
    // A 16-bit float is rounded after each update, as in TensorFlow. Others are rounded only once.
    bool roundsEachTime = sizeOf(result.dtype) < 4;
    std::unordered_map<int64_t, std::vector<W>> rows;
    forEachRow([&](int64_t from, int64_t to) {
      auto [entry, isNew] = rows.try_emplace(to, width);
      std::vector<W> &row = entry->second;
      if (isNew || roundsEachTime)
        widen<W>(result, to, row);
      for (int64_t i = 0; i < width; ++i)
        row[i] = combine(row[i], values[from + i], {});
      narrow<W>(row, result, to);
    });
  });
}

void scan(const Primitive &primitive, Operands operands, const Tensor &result) {
  int64_t axis = primitive.attributes[0][0];
  int64_t step = productOf(result.shape, axis + 1, result.rank());
  int64_t block = step * result.shape[axis];
  withWideType(result.dtype, [&]<typename W>(W) {
    ScalarFunction<W> combine = scalarFunction<W>(primitive.function);
    std::vector<W> values = widened<W>(operands.tensors[0]);
    for (int64_t start = 0; start < std::ssize(values); start += block)
      for (int64_t i = start + step; i < start + block; ++i)
        values[i] = combine(values[i - step], values[i], {});
    narrow<W>(values, result);
  });
}

void sort(const Primitive &primitive, Operands operands, const Tensor &result) {
  const Tensor &input = operands.tensors[0];
  int64_t length = input.shape.back(), kept = result.shape.back();
  withWideType(input.dtype, [&]<typename W>(W) {
    if constexpr (!std::is_same_v<W, Complex>) {
      std::vector<W> row(length);
      std::vector<int64_t> order(length);
      auto isAbove = [](W a, W b) { return a > b || (a != a && b == b); };
      for (int64_t index = 0, rows = result.size() / kept; index < rows; ++index) {
        widen<W>(input, index * length, row);
        std::iota(order.begin(), order.end(), 0);
        std::ranges::partial_sort(order, order.begin() + kept, [&](int64_t a, int64_t b) {
          return a < b ? !isAbove(row[b], row[a]) : isAbove(row[a], row[b]);
        });
        narrow<int64_t>(std::span(order).first(kept), result, index * kept);
      }
    }
  });
}

void randomBits(const Primitive &primitive, Operands operands, const Tensor &result) {
  std::span<uint64_t> counters = operands.tensors[1].elements<uint64_t>();
  auto *words = static_cast<uint32_t *>(result.data);
  for (size_t run = 0; run < counters.size(); run += 2) {
    Philox generator(operands.tensors[0], {DType::UInt64, {2}, &counters[run]});
    for (int64_t row = 0; row < result.shape.end()[-2]; ++row)
      words = std::ranges::copy(generator[row], words).out;
  }
}

} // namespace headrace::evaluator
