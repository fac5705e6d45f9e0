// The collectives of a table whose rows are sharded. Only the rows that are named move.

#include "runtime/core/Error.h"
#include "runtime/mesh/Collectives.h"

#include <algorithm>
#include <numeric>

namespace headrace {
namespace {

int64_t totalOf(const std::vector<int64_t> &counts) {
  return std::reduce(counts.begin(), counts.end());
}

void requireRows(const Tensor &numbers, const Tensor &rows) {
  if (numbers.dtype != DType::Int64 || rows.dtype == DType::String)
    fail(Fault::Internal, "a sharded table cannot have rows of {} and numbers of {}",
         nameOf(rows.dtype), nameOf(numbers.dtype));
}

/// `rows` has one row for each of `numbers`.
int64_t rowBytesOf(const Tensor &rows, const Tensor &numbers) {
  return static_cast<int64_t>(rows.byteSize()) / std::max<int64_t>(numbers.size(), 1);
}

/// Sets `packed` to those rows of `tensor`.
void packRows(const Tensor &tensor, int64_t rowBytes, std::span<const int64_t> rows,
              std::vector<char> &packed) {
  packed.resize(rows.size() * rowBytes);
  for (char *next = packed.data(); int64_t row : rows)
    next = std::copy_n(static_cast<const char *>(tensor.data) + row * rowBytes, rowBytes, next);
}

} // namespace

void Collectives::exchangeItems(const Group &group, int64_t itemBytes, const void *sent,
                                std::span<const int64_t> sentCounts, void *received,
                                std::span<const int64_t> receivedCounts) {
  reset(Pattern::Kind::Exchange, group, sentCounts.size(), receivedCounts.size());
  auto cut = [&](const void *items, std::span<const int64_t> counts, std::vector<Box> &boxes) {
    const char *next = static_cast<const char *>(items);
    for (size_t member = 0; member < counts.size(); next += boxes[member++].run)
      boxes[member] = Box::of(next, counts[member] * itemBytes);
  };
  cut(sent, sentCounts, pattern.sources);
  cut(received, receivedCounts, pattern.targets);
}

void Collectives::sendRequests(const Group &group, int64_t step, const Tensor &numbers) {
  auto &[positions, rows, asked, received, arrived] = requests;
  size_t members = group.members.size();
  std::span<const int64_t> named = numbers.elements<int64_t>();
  auto isInTable = [&](int64_t row) { return row >= 0 && row < step * std::ssize(group.members); };
  asked.assign(members, 0);
  for (int64_t row : named)
    if (isInTable(row))
      ++asked[row / step];

  // A counting sort, which keeps the order of each member's rows. `received` is free until then.
  std::vector<int64_t> &next = received;
  next.resize(members);
  std::exclusive_scan(asked.begin(), asked.end(), next.begin(), int64_t{0});
  positions.resize(totalOf(asked));
  rows.resize(positions.size());
  for (int64_t position = 0; position < std::ssize(named); ++position) {
    if (int64_t row = named[position]; isInTable(row)) {
      int64_t place = next[row / step]++;
      positions[place] = position;
      rows[place] = row % step;
    }
  }

  reset(Pattern::Kind::Exchange, group, members, members);
  for (size_t member = 0; member < members; ++member) {
    pattern.sources[member] = Box::of(&asked[member], sizeof(int64_t));
    pattern.targets[member] = Box::of(&received[member], sizeof(int64_t));
  }
  complete();
  // Every member names as many rows, so more can only come from another collective.
  auto isPossible = [&](int64_t count) { return count >= 0 && count <= std::ssize(named); };
  if (!std::ranges::all_of(received, isPossible))
    throw Error(Fault::Run, devicesDisagree);
  arrived.resize(totalOf(received));
  exchangeItems(group, sizeof(int64_t), rows.data(), asked, arrived.data(), received);
  complete();
  if (!std::ranges::all_of(arrived, [&](int64_t row) { return row >= 0 && row < step; }))
    throw Error(Fault::Run, devicesDisagree);
}

void Collectives::lookUp(const Group &group, int64_t step, const Tensor &block,
                         const Tensor &numbers, const Tensor &result) {
  requireRows(numbers, block);
  int64_t rowBytes = rowBytesOf(result, numbers);
  if (std::cmp_less(block.byteSize(), step * rowBytes))
    fail(Fault::Internal, "a block of shape {} does not have {} rows of {} bytes",
         describe(block.shape), step, rowBytes);
  sendRequests(group, step, numbers);
  packRows(block, rowBytes, requests.arrived, sentBytes);
  receivedBytes.resize(requests.positions.size() * rowBytes);
  exchangeItems(group, rowBytes, sentBytes.data(), requests.received, receivedBytes.data(),
                requests.asked);
  complete();

  auto *rows = static_cast<char *>(result.data);
  if (std::ssize(requests.positions) < numbers.size())
    std::fill_n(rows, result.byteSize(), 0);
  for (const char *next = receivedBytes.data(); int64_t position : requests.positions) {
    std::copy_n(next, rowBytes, rows + position * rowBytes);
    next += rowBytes;
  }
  skip();
}

void Collectives::route(const Group &group, int64_t step, const Tensor &numbers, const Tensor &rows,
                        const Tensor &arrivedNumbers, const Tensor &arrivedRows) {
  requireRows(numbers, rows);
  sendRequests(group, step, numbers);
  int64_t rowBytes = rowBytesOf(rows, numbers), room = std::ssize(requests.arrived);
  if (arrivedNumbers.size() < room || std::cmp_less(arrivedRows.byteSize(), room * rowBytes))
    fail(Fault::Internal, "results of shapes {} and {} have no room for {} rows",
         describe(arrivedNumbers.shape), describe(arrivedRows.shape), room);
  std::span<int64_t> slots = arrivedNumbers.elements<int64_t>();
  std::fill(std::ranges::copy(requests.arrived, slots.begin()).out, slots.end(), -1);
  packRows(rows, rowBytes, requests.positions, sentBytes);
  exchangeItems(group, rowBytes, sentBytes.data(), requests.asked, arrivedRows.data,
                requests.received);
  launch();
}

} // namespace headrace
