#include "runtime/mesh/Collectives.h"

#include "runtime/core/Error.h"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace headrace {
namespace {

using Kind = Pattern::Kind;

struct Range {
  int64_t size() const { return std::max<int64_t>(end - begin, 0); }
  Range within(Range other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
  /// The same range, relative to `origin`.
  Range from(int64_t origin) const { return {begin - origin, end - origin}; }

  int64_t begin = 0, end = 0;
};

/// The elements that lie in a range of each of two dimensions, which may be the same one.
Box boxOf(const Tensor &tensor, int32_t outerDim, Range outer, int32_t innerDim, Range inner) {
  if (outerDim > innerDim) {
    std::swap(outerDim, innerDim);
    std::swap(outer, inner);
  }
  if (outerDim == innerDim)
    inner = inner.within(outer);
  if (outer.size() == 0 || inner.size() == 0 || tensor.size() == 0)
    return {};
  auto count = [&](int64_t first, int64_t last) {
    return elementCount(std::span(tensor.shape).subspan(first, last - first));
  };
  auto stride = [&](int32_t dim) {
    return count(dim + 1, tensor.rank()) * static_cast<int64_t>(sizeOf(tensor.dtype));
  };
  Box box{static_cast<char *>(tensor.data) + inner.begin * stride(innerDim),
          inner.size() * stride(innerDim)};
  box.counts[0] = count(0, outerDim);
  box.strides[0] = stride(outerDim - 1);
  if (outerDim != innerDim) {
    box.data += outer.begin * stride(outerDim);
    box.counts[1] = outer.size();
    box.strides[1] = stride(outerDim);
    box.counts[2] = count(outerDim + 1, innerDim);
    box.strides[2] = stride(innerDim - 1);
  }
  return box;
}

Box boxOf(const Tensor &tensor, int32_t dim, Range range) {
  return boxOf(tensor, dim, range, dim, range);
}

Box bytesOf(const Tensor &tensor) {
  return Box::of(tensor.data, static_cast<int64_t>(tensor.byteSize()));
}

template <typename Visit>
void forEachString(const Box &box, Visit visit) {
  for (int64_t index = 0; index < box.runs(); ++index)
    std::for_each_n(reinterpret_cast<std::string *>(box.runAt(index)),
                    box.run / sizeof(std::string), visit);
}

void clearOutside(const Tensor &tensor, int32_t dim, Range kept) {
  Range all{0, tensor.shape[dim]};
  for (Range range : {all.within({0, kept.begin}), all.within({kept.end, all.end})}) {
    if (tensor.dtype == DType::String)
      forEachString(boxOf(tensor, dim, range), [](std::string &text) { text.clear(); });
    else
      boxOf(tensor, dim, range).clear();
  }
}

/// The range of the whole tensor, along the target dimension, that `member`'s result covers.
Range windowOf(const Redistribution &how, const Tensor &result, size_t member) {
  int64_t begin = static_cast<int64_t>(member) * how.step + how.offset;
  return {begin, begin + result.shape[how.targetDim]};
}

/// The two must be alike but for their sizes in `first` and `second`.
void checkAlike(const Tensor &operand, const Tensor &result, int32_t first, int32_t second) {
  bool alike = operand.dtype == result.dtype && operand.rank() == result.rank() &&
               std::min(first, second) >= 0 && std::max(first, second) < operand.rank();
  for (int64_t dim = 0; alike && dim < operand.rank(); ++dim)
    alike = dim == first || dim == second || operand.shape[dim] == result.shape[dim];
  if (!alike)
    fail(Fault::Internal, "a collective cannot take {} of shape {} to {} of shape {}",
         nameOf(operand.dtype), describe(operand.shape), nameOf(result.dtype),
         describe(result.shape));
}

/// Appends each string after its length, and returns how many bytes that takes.
int64_t pack(const Box &strings, std::vector<char> &bytes) {
  int64_t before = std::ssize(bytes);
  forEachString(strings, [&](const std::string &text) {
    uint64_t length = text.size();
    const auto *prefix = reinterpret_cast<const char *>(&length);
    bytes.insert(bytes.end(), prefix, prefix + sizeof(length));
    bytes.insert(bytes.end(), text.begin(), text.end());
  });
  return std::ssize(bytes) - before;
}

void unpack(std::string_view bytes, const Box &strings) {
  forEachString(strings, [&](std::string &text) {
    uint64_t length = 0;
    if (bytes.size() < sizeof(length))
      throw Error(Fault::Run, devicesDisagree);
    std::memcpy(&length, bytes.data(), sizeof(length));
    text = bytes.substr(sizeof(length), length);
    bytes.remove_prefix(sizeof(length) + text.size());
  });
}

} // namespace

Group Group::of(std::vector<int64_t> members, int64_t device) {
  size_t self = std::ranges::find(members, device) - members.begin();
  return {std::move(members), self};
}

void Collectives::reset(Kind kind, const Group &group, size_t sources, size_t targets) {
  pattern.kind = kind;
  pattern.group = &group;
  pattern.sources.assign(sources, {});
  pattern.targets.assign(targets, {});
  pattern.combiners.clear();
  pattern.wantsTargets = true;
}

void Collectives::complete() {
  transport.start(pattern);
  transport.await(pattern);
}

void Collectives::launch(DType dtype) {
  isUnderWay = dtype != DType::String;
  if (isUnderWay)
    transport.start(pattern);
  else
    moveStrings();
  transport.endStep();
}

void Collectives::skip() {
  isUnderWay = false;
  transport.endStep();
}

void Collectives::finish() {
  if (isUnderWay)
    transport.await(pattern);
  transport.endStep();
}

void Collectives::moveStrings() {
  const std::vector<Box> sources = pattern.sources, targets = pattern.targets;
  std::vector<int64_t> sent(sources.size()), received(targets.size());
  sentBytes.clear();
  for (size_t index = 0; index < sources.size(); ++index)
    sent[index] = pack(sources[index], sentBytes);

  // The pattern runs twice: on the lengths of the packed boxes, and then on their bytes.
  auto pointAtLengths = [](std::vector<Box> &boxes, std::vector<int64_t> &lengths) {
    for (size_t index = 0; index < boxes.size(); ++index)
      boxes[index] = Box::of(&lengths[index], boxes[index].bytes() > 0 ? sizeof(int64_t) : 0);
  };
  auto pointAtBytes = [](std::vector<Box> &boxes, std::span<int64_t> lengths, char *next) {
    for (size_t index = 0; index < boxes.size(); next += lengths[index++])
      boxes[index] = Box::of(next, lengths[index]);
  };
  pointAtLengths(pattern.sources, sent);
  pointAtLengths(pattern.targets, received);
  complete();
  receivedBytes.resize(std::reduce(received.begin(), received.end()));
  pointAtBytes(pattern.sources, sent, sentBytes.data());
  pointAtBytes(pattern.targets, received, receivedBytes.data());
  complete();
  for (size_t index = 0; index < targets.size() && pattern.wantsTargets; ++index)
    unpack({pattern.targets[index].data, static_cast<size_t>(received[index])}, targets[index]);
}

void Collectives::allReduce(const Group &group, Function function, std::span<const Tensor> operands,
                            std::span<const Tensor> results, bool fetches) {
  reset(Kind::AllReduce, group, operands.size(), operands.size());
  pattern.wantsTargets = wants(fetches);
  for (size_t row = 0; row < operands.size(); ++row) {
    if (operands[row].dtype != results[row].dtype || operands[row].size() != results[row].size())
      fail(Fault::Internal, "the result of an all-reduce is not like its operand");
    pattern.combiners.push_back(combinerOf(function, operands[row].dtype));
    pattern.sources[row] = bytesOf(operands[row]);
    pattern.targets[row] = bytesOf(results[row]);
  }
  launch();
}

void Collectives::reduceScatter(const Group &group, Function function, const Tensor &operand,
                                const Tensor &result, const Redistribution &how) {
  int32_t dim = how.targetDim;
  checkAlike(operand, result, dim, dim);
  reset(Kind::ReduceScatter, group, group.members.size(), 1);
  pattern.combiners.push_back(combinerOf(function, operand.dtype));
  Range whole{0, operand.shape[dim]}, window = windowOf(how, result, group.self);
  for (size_t member = 0; member < group.members.size(); ++member)
    pattern.sources[member] = boxOf(operand, dim, windowOf(how, result, member).within(whole));
  pattern.targets[0] = boxOf(result, dim, window.within(whole).from(window.begin));
  clearOutside(result, dim, whole.from(window.begin));
  launch();
}

void Collectives::exchangeBlocks(const Group &group, const Tensor &operand, const Tensor &result,
                                 const Redistribution &how, bool fetches) {
  int32_t source = how.sourceDim, target = how.targetDim;
  checkAlike(operand, result, source, target);
  // Ranges are in the whole tensor's coordinates, until `from` makes them local to a device.
  Range sourceWhole{0, how.size};
  Range targetWhole = source == target ? sourceWhole : Range{0, operand.shape[target]};
  Range sourceKept = source == target ? sourceWhole : sourceWhole.within({0, result.shape[source]});
  auto blockOf = [&](size_t member) {
    int64_t begin = static_cast<int64_t>(member) * operand.shape[source];
    return Range{begin, begin + operand.shape[source]};
  };
  Range ownBlock = blockOf(group.self), ownWindow = windowOf(how, result, group.self);

  // With no step, every member wants the same part of this block.
  size_t members = group.members.size();
  bool gathers = how.step == 0;
  reset(gathers ? Kind::AllGather : Kind::Exchange, group, gathers ? 1 : members, members);
  pattern.wantsTargets = !gathers || wants(fetches);
  for (size_t member = 0; member < pattern.sources.size(); ++member)
    pattern.sources[member] =
        boxOf(operand, source, ownBlock.within(sourceKept).from(ownBlock.begin), target,
              windowOf(how, result, member)
                  .within(targetWhole)
                  .from(source == target ? ownBlock.begin : 0));
  if (pattern.wantsTargets) {
    for (size_t member = 0; member < members; ++member)
      pattern.targets[member] =
          boxOf(result, source,
                blockOf(member).within(sourceKept).from(source == target ? ownWindow.begin : 0),
                target, ownWindow.within(targetWhole).from(ownWindow.begin));
    clearOutside(result, target, targetWhole.from(ownWindow.begin));
    if (source != target)
      clearOutside(result, source, sourceWhole);
  }
  launch(operand.dtype);
}

void Collectives::transfer(const Crossing &crossing, const Tensor &operand, const Tensor &result) {
  const Group &group = crossing.group;
  if (!crossing.isSharded) {
    reset(Kind::Broadcast, group, 1, 1);
    if (group.self == 0)
      pattern.sources[0] = bytesOf(operand);
    if (crossing.isTarget)
      pattern.targets[0] = bytesOf(result);
    return launch(operand.dtype);
  }

  const auto &[outer, inner] = crossing.dims;
  checkAlike(operand, result, outer, inner);
  auto rangeOf = [&](const Tensor &tensor, const Crossing::Block &block, size_t which) {
    int64_t size = tensor.shape[crossing.dims[which]];
    return Range{block[which] * size, (block[which] + 1) * size};
  };
  // The part of this device's block of `own` that lies in the other's block too.
  auto overlap = [&](const Tensor &own, const Crossing::Block &ownBlock, const Tensor &other,
                     const Crossing::Block &otherBlock) {
    auto along = [&](size_t which) {
      Range range = rangeOf(own, ownBlock, which);
      return range.within(rangeOf(other, otherBlock, which)).from(range.begin);
    };
    return boxOf(own, outer, along(0), inner, along(1));
  };
  const Crossing::Peer &self = crossing.peers[group.self];
  reset(Kind::Exchange, group, group.members.size(), group.members.size());
  for (size_t member = 0; member < group.members.size(); ++member) {
    const Crossing::Peer &peer = crossing.peers[member];
    if (peer.takesFromUs)
      pattern.sources[member] = overlap(operand, self.source, result, peer.target);
    if (peer.givesToUs)
      pattern.targets[member] = overlap(result, self.target, operand, peer.source);
  }
  for (size_t which = 0; which < 2 && crossing.isTarget; ++which) {
    int32_t dim = crossing.dims[which];
    Range covered{0, crossing.sourceCounts[which] * operand.shape[dim]};
    clearOutside(result, dim, covered.from(rangeOf(result, self.target, which).begin));
  }
  launch(operand.dtype);
}

void Collectives::share(const Group &group, std::span<int64_t> numbers) {
  reset(Kind::Broadcast, group, 1, 1);
  (group.self == 0 ? pattern.sources : pattern.targets)[0] =
      Box::of(numbers.data(), static_cast<int64_t>(numbers.size_bytes()));
  launch();
}

void Collectives::barrier(const Group &group) {
  reset(Kind::Barrier, group, 0, 0);
  launch();
}

} // namespace headrace
