// Kernels that pick out or look for elements, by their values.

#include "runtime/evaluator/Rules.h"
#include "runtime/host/Host.h"
#include "runtime/host/Numbers.h"
#include "runtime/host/Rows.h"

#include <algorithm>
#include <bit>

namespace headrace::host {
namespace {

using Results = std::vector<Tensor>;

Results where(const Call &call) {
  std::span<const bool> flags = call[0].elements<const bool>();
  int64_t count = std::ranges::count(flags, true), rank = call[0].rank();
  Tensor result = Tensor::allocate(DType::Int64, {count, rank});
  if (result.size() == 0)
    return {result};
  // Write every position, but advance only past true ones. That avoids a mispredicted branch.
  auto *first = static_cast<int64_t *>(result.data), *next = first, *end = first + count * rank;
  const bool *flag = flags.data();
  const Shape &shape = call[0].shape;
  evaluator::forEachIndex(Shape(shape.begin(), shape.end() - 1), [&](const Shape &row) {
    int64_t *start = next;
    for (int64_t column = 0; column < shape.back() && next != end; ++column) {
      next[rank - 1] = column;
      next += *flag++ ? rank : 0;
    }
    for (; rank > 1 && start != next; start += rank)
      std::ranges::copy(row, start);
  });
  return {result};
}

uint64_t hashOf(int64_t value) { return value; }
uint64_t hashOf(double value) { return value == 0 ? 0 : std::bit_cast<uint64_t>(value); }
uint64_t hashOf(const std::string &value) { return std::hash<std::string>()(value); }

/// Numbers the distinct rows that it is given, in the order in which they first come.
template <typename T>
class DistinctRows {
public:
  static constexpr int64_t absent = -1;

  explicit DistinctRows(int64_t width) : width(width) {}

  int64_t insert(const T *row) {
    if (2 * rows.size() >= slots.size())
      grow();
    // A row with a NaN equals no row, so keep it out of the table, where such rows would all
    // collide.
    Entry entry = entryOf(row);
    int64_t unlisted = absent, &slot = hasNan(row) ? unlisted : slotOf(entry);
    if (slot == absent) {
      slot = std::ssize(rows);
      rows.push_back(entry);
    }
    return slot;
  }

  bool contains(const T *row) { return slotOf(entryOf(row)) != absent; }

private:
  /// With its hash at hand, a row is read again only when it is all but sure to match.
  struct Entry {
    const T *row;
    uint64_t hash;
  };

  Entry entryOf(const T *row) const {
    uint64_t hash = 0;
    for (const T &element : std::span(row, width)) {
      uint64_t own = hashOf(element);
      hash = (std::rotl(hash, 29) ^ own ^ own >> 32) * 0x9e3779b97f4a7c15;
    }
    return {row, hash};
  }

  bool areEqual(const T *a, const T *b) const {
    return width == 1 ? *a == *b : std::equal(a, a + width, b);
  }

  bool hasNan(const T *row) const { return std::is_floating_point_v<T> && !areEqual(row, row); }

  /// The table is sized to the distinct rows, so that it stays in the cache if they are few.
  void grow() {
    slots.assign(4 * slots.size(), absent);
    for (int64_t number = 0; number < std::ssize(rows); ++number)
      if (!hasNan(rows[number].row))
        slotOf(rows[number]) = number;
  }

  int64_t &slotOf(const Entry &entry) {
    size_t mask = slots.size() - 1, at = entry.hash >> std::countl_zero(mask);
    while (slots[at] != absent &&
           !(entry.hash == rows[slots[at]].hash && areEqual(entry.row, rows[slots[at]].row)))
      at = (at + 1) & mask;
    return slots[at];
  }

  int64_t width;
  std::vector<int64_t> slots = std::vector<int64_t>(64, absent);
  std::vector<Entry> rows;
};

/// Calls `visit` with the elements of two tensors of one type, in a form that can be compared.
template <typename Visit>
void withKeys(const Tensor &a, const Tensor &b, Visit visit) {
  if (a.dtype == DType::String)
    visit(a.elements<const std::string>().data(), b.elements<const std::string>().data());
  else if (isIn(a.dtype, Floats))
    visit(widened<double>(a).data(), widened<double>(b).data());
  else
    visit(IndexList(a).begin(), IndexList(b).begin());
}

/// The distinct rows, each row's number among them, and how often each occurs.
Kernel uniqueRows(const Attributes &attributes) {
  return [indexType = attributes.dtype("out_idx")](const Call &call) -> Results {
    int64_t count = call[0].shape[0], width = rowWidth(call[0]);
    std::vector<int64_t> firsts, numbers(count), counts;
    withKeys(call[0], {call[0].dtype, {0}}, [&]<typename T>(const T *keys, const T *) {
      DistinctRows<T> distinct(width);
      for (int64_t row = 0; row < count; ++row) {
        numbers[row] = distinct.insert(keys + row * width);
        if (numbers[row] == std::ssize(firsts)) {
          firsts.push_back(row);
          counts.push_back(0);
        }
        ++counts[numbers[row]];
      }
    });
    return {gatherRows(call[0], firsts), indexVector(std::move(numbers), indexType),
            indexVector(std::move(counts), indexType)};
  };
}

Kernel listDiff(const Attributes &attributes) {
  return [indexType = attributes.dtype("out_idx")](const Call &call) -> Results {
    std::vector<int64_t> kept;
    withKeys(call[0], call[1], [&]<typename T>(const T *values, const T *unwanted) {
      DistinctRows<T> distinct(1);
      for (const T &value : std::span(unwanted, call[1].size()))
        distinct.insert(&value);
      for (int64_t index = 0; index < call[0].shape[0]; ++index)
        if (!distinct.contains(values + index))
          kept.push_back(index);
    });
    return {gatherRows(call[0], kept), indexVector(kept, indexType)};
  };
}

Kernel partition(const Attributes &attributes) {
  return [count = attributes.integer("num_partitions")](const Call &call) {
    std::vector<std::vector<int64_t>> rows(count);
    IndexList parts(call[1]);
    for (int64_t row = 0; row < parts.size(); ++row) {
      if (parts[row] < 0 || parts[row] >= count)
        fail(Fault::Run, "there is no partition {} among {}", parts[row], count);
      rows[parts[row]].push_back(row);
    }
    Results results;
    for (const std::vector<int64_t> &part : rows)
      results.push_back(gatherRows(call[0], part));
    return results;
  };
}

template <typename W>
Tensor search(const Tensor &sorted, const Tensor &values, bool afterEqual) {
  std::vector<W> rows = widened<W>(sorted), wanted = widened<W>(values);
  Tensor result = Tensor::allocate(DType::Int64, values.shape);
  std::span<int64_t> positions = result.elements<int64_t>();
  int64_t length = sorted.shape[1];
  for (int64_t index = 0; index < std::ssize(wanted); ++index) {
    const W *row = rows.data() + index / values.shape[1] * length;
    positions[index] = (afterEqual ? std::upper_bound(row, row + length, wanted[index])
                                   : std::lower_bound(row, row + length, wanted[index])) -
                       row;
  }
  return result;
}

Kernel searchSorted(const Attributes &attributes) {
  return [afterEqual = attributes.flag("after_equal")](const Call &call) -> Results {
    auto *run = isIn(call[0].dtype, Floats)       ? search<double>
                : isIn(call[0].dtype, SignedInts) ? search<int64_t>
                                                  : search<uint64_t>;
    return {run(call[0], call[1], afterEqual)};
  };
}

KernelDefs selectionKernels() {
  return {
      {"Where", [](const Attributes &) { return where; }},
      {"UniqueRows", uniqueRows},
      {"ListDiff", listDiff},
      {"DynamicPartition", partition},
      {"SearchSorted", searchSorted},
  };
}

const KernelFamily selectionFamily(selectionKernels);

} // namespace
} // namespace headrace::host
