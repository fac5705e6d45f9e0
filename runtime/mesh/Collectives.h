#pragma once

#include "runtime/mesh/Crossing.h"

namespace headrace {

/// Which part of a whole tensor each member of a group has, and which it gets.
struct Redistribution {
  /// Member m has block m of this dimension, which has `size` elements in all.
  int32_t sourceDim = 0;
  int64_t size = 0;
  /// Member m's result starts at m * `step` + `offset` along this dimension. Any part of it that
  /// lies outside the whole tensor is zero.
  int32_t targetDim = 0;
  int64_t step = 0, offset = 0;
};

/// One device's part in one collective at a time, over either transport. The table `Collective` in
/// Program.fbs says what each does. Results must not overlap operands.
///
/// Each of these only starts a collective, and `finish` must follow. Until then the group and the
/// tensors' memory must stay as they are. Whenever any device starts one, every device of the call
/// must start one too, or `skip`. `fetches` marks a collective that only gathers outputs, so a
/// device whose outputs nobody reads may be left without the result.
class Collectives {
public:
  explicit Collectives(Transport &transport) : transport(transport) {}

  /// Combines in the order of a tree over the members, however the work is split.
  void allReduce(const Group &group, Function function, std::span<const Tensor> operands,
                 std::span<const Tensor> results, bool fetches = false);
  void reduceScatter(const Group &group, Function function, const Tensor &operand,
                     const Tensor &result, const Redistribution &how);
  /// An all-gather, an all-to-all or a halo exchange.
  void exchangeBlocks(const Group &group, const Tensor &operand, const Tensor &result,
                      const Redistribution &how, bool fetches = false);

  /// Only a source uses the memory of `operand`, and only a target that of `result`. If the tensor
  /// is sharded, all need both shapes.
  void transfer(const Crossing &crossing, const Tensor &operand, const Tensor &result);

  // Each member has `step` rows of the table. These two are in TableCollectives.cpp.
  void lookUp(const Group &group, int64_t step, const Tensor &block, const Tensor &numbers,
              const Tensor &result);
  void route(const Group &group, int64_t step, const Tensor &numbers, const Tensor &rows,
             const Tensor &arrivedNumbers, const Tensor &arrivedRows);

  /// Gives every member the numbers that the first has.
  void share(const Group &group, std::span<int64_t> numbers);
  /// Finishes only if every member has come this far.
  void barrier(const Group &group);
  void skip();

  void finish();

private:
  /// Numbers of rows, sorted by the members that have those rows.
  struct Requests {
    std::vector<int64_t> positions, rows; ///< In the operand, and in the member's block.
    /// How many rows this device names of each member's, and each member of this device's.
    std::vector<int64_t> asked, received;
    std::vector<int64_t> arrived; ///< The rows that members have named, in their order.
  };

  bool wants(bool fetches) const { return !fetches || transport.hasCaller(transport.device()); }
  /// Leaves `pattern` with so many empty boxes.
  void reset(Pattern::Kind kind, const Group &group, size_t sources, size_t targets);
  /// Runs `pattern` to its end, as an early phase of the collective.
  void complete();
  /// Starts `pattern`, as the last phase. Its boxes hold elements of `dtype`.
  void launch(DType dtype = DType::UInt8);
  void moveStrings();

  void sendRequests(const Group &group, int64_t step, const Tensor &numbers);
  /// Makes `pattern` an exchange of items that lie in the members' order at both ends.
  void exchangeItems(const Group &group, int64_t itemBytes, const void *sent,
                     std::span<const int64_t> sentCounts, void *received,
                     std::span<const int64_t> receivedCounts);

  Transport &transport;
  Pattern pattern;
  bool isUnderWay = false;

  // These keep their memory, so that a warm call allocates none.
  Requests requests;
  std::vector<char> sentBytes, receivedBytes;
};

} // namespace headrace
