#include "compiler/shard/Reshard.h"

namespace headrace {
namespace {

using format::CollectiveKind;

/// Reshards between layouts that have no tilings, one step at a time.
class PlainResharder {
public:
  PlainResharder(Device &device, Array block, ArrayRef<Size> whole, Layout from, const Layout &to,
                 StringRef cause)
      : device(device), block(std::move(block)), whole(whole), from(std::move(from)), to(to),
        cause(cause) {}

  Array run() {
    while (from.axes != to.axes)
      if (!anyDim(&PlainResharder::slice) && !anyDim(&PlainResharder::swap) &&
          !anyDim(&PlainResharder::gatherInner) && !anyDim(&PlainResharder::gatherToUnblock))
        anyDim(&PlainResharder::gather);
    return block;
  }

private:
  bool anyDim(bool (PlainResharder::*step)(size_t)) {
    for (size_t dim = 0; dim < whole.size(); ++dim)
      if (from.axes[dim] != to.axes[dim] && (this->*step)(dim))
        return true;
    return false;
  }

  /// The axis that divides each block of `coarse` into blocks of `fine`, if there is one.
  std::optional<int32_t> innerAxis(size_t dim, int32_t coarse, int32_t fine) const {
    const Mesh &mesh = device.splits.meshes[device.mesh];
    std::vector<int32_t> outer = mesh.partsOf(coarse), all = mesh.partsOf(fine);
    if (outer.size() >= all.size() || !llvm::equal(outer, ArrayRef(all).take_front(outer.size())))
      return std::nullopt;
    int32_t inner = mesh.join(std::span(all).subspan(outer.size()));
    bool nests = coarse < 0 || device.blockOf({whole[dim], coarse}) ==
                                   device.blockOf({whole[dim], fine}) * mesh.sizeAlong(inner);
    return nests ? std::optional(inner) : std::nullopt;
  }

  bool slice(size_t dim) {
    std::optional<int32_t> inner = innerAxis(dim, from.axes[dim], to.axes[dim]);
    if (!inner || (device.splits.axesOf(device.mesh, *inner) & device.splits.axesOf(from)) != 0)
      return false;
    block = device.split(block, dim, *inner);
    from.axes[dim] = to.axes[dim];
    return true;
  }

  /// Brings this dimension its axis from another.
  bool swap(size_t dim) {
    int32_t axis = to.axes[dim];
    size_t source = llvm::find(from.axes, axis) - from.axes.begin();
    if (from.axes[dim] >= 0 || source == whole.size() || block.dtype() == DType::String)
      return false;
    Size length = device.blockOf({whole[dim], axis});
    block = device.exchange(CollectiveKind::AllToAll, block, axis, source, whole[source], dim,
                            {length, 0, length}, cause);
    std::swap(from.axes[source], from.axes[dim]);
    return true;
  }

  bool gatherInner(size_t dim) {
    std::optional<int32_t> inner = innerAxis(dim, to.axes[dim], from.axes[dim]);
    if (!inner || to.axes[dim] < 0)
      return false;
    from.axes[dim] = to.axes[dim];
    block = device.allGather(block, dim, *inner, device.blockOf({whole[dim], to.axes[dim]}), cause);
    return true;
  }

  /// A dimension that is to lie on another axis goes first, since that allows the steps above.
  bool gatherToUnblock(size_t dim) { return to.axes[dim] >= 0 && gather(dim); }

  bool gather(size_t dim) {
    if (from.axes[dim] < 0)
      return false;
    block = device.allGather(block, dim, std::exchange(from.axes[dim], Layout::unsharded),
                             whole[dim], cause);
    return true;
  }

  Device &device;
  Array block;
  ArrayRef<Size> whole;
  Layout from;
  const Layout &to;
  StringRef cause;
};

/// The axis of a split whose blocks are runs of the dimension, or else -1.
int32_t axisOfRuns(const Parts &parts) {
  return llvm::all_of(llvm::drop_begin(parts), [](const Part &part) { return part.axis < 0; })
             ? parts.front().axis
             : Layout::unsharded;
}

/// A dimension as several, along each of which two splits are plain.
struct Expansion {
  static std::optional<Expansion> of(Device &device, const Size &size, int32_t from, int32_t to) {
    Splits &splits = device.splits;
    for (bool isReversed : {false, true}) {
      Expansion both;
      for (const Part &part : splits.partsOf(isReversed ? to : from, size)) {
        both.sizes.push_back(part.size);
        both.from.push_back(part.axis);
      }
      auto other =
          splits.cut(device.mesh, splits.partsOf(isReversed ? from : to, size), both.sizes);
      if (!other || llvm::any_of(*other, isTiling))
        continue;
      both.to = *other;
      if (isReversed)
        std::swap(both.from, both.to);
      return both;
    }
    return std::nullopt;
  }

  Sizes sizes;
  std::vector<int32_t> from, to;
};

} // namespace

Array reshard(Device &device, const Array &block, ArrayRef<Size> whole, const Layout &from,
              const Layout &to, StringRef cause) {
  if (from.axes == to.axes)
    return block;
  Splits &splits = device.splits;
  Sizes wanted = splits.blockShape(whole, to), sizes;
  Layout plainFrom{device.mesh}, plainTo{device.mesh};
  for (auto [dim, size, old, split] : llvm::enumerate(whole, from.axes, to.axes)) {
    std::optional<Expansion> both = Expansion{{size}, {old}, {split}};
    if (old == split)
      both = Expansion{{block.shape()[dim]}, {Layout::unsharded}, {Layout::unsharded}};
    else if (isTiling(old) || isTiling(split))
      both = Expansion::of(device, size, old, split);
    if (both) {
      sizes.append(both->sizes);
      llvm::append_range(plainFrom.axes, both->from);
      llvm::append_range(plainTo.axes, both->to);
      continue;
    }
    Layout next = from;
    int32_t axis = axisOfRuns(splits.partsOf(old, size));
    bool shifts = axis >= 0 && axis == axisOfRuns(splits.partsOf(split, size)) &&
                  block.dtype() != DType::String;
    next.axes[dim] = shifts ? split : Layout::unsharded;
    Array moved = shifts ? device.exchange(CollectiveKind::Halo, block, axis, dim, size, dim,
                                           {wanted[dim], 0, wanted[dim]}, cause)
                         : reshard(device, block, whole, from, next, cause);
    return reshard(device, moved, whole, next, to, cause);
  }
  Array expanded = reshape(block, splits.blockShape(sizes, plainFrom));
  return reshape(PlainResharder(device, expanded, sizes, plainFrom, plainTo, cause).run(), wanted);
}

Array transfer(Splits &splits, const Array &block, ArrayRef<Size> whole, const Layout &from,
               const Layout &to, StringRef cause) {
  // The runtime cuts a block along two dimensions at most, and moves strings whole.
  Layout sent = from, received = to;
  int budget = block.dtype() == DType::String ? 0 : 2;
  for (auto [source, target] : llvm::zip(sent.axes, received.axes)) {
    for (int32_t *split : {&source, &target})
      if (isTiling(*split) || budget == 0)
        *split = Layout::unsharded;
    budget -= source >= 0 || target >= 0;
  }
  GraphBuilder &builder = block.builder();
  Array arrived;
  {
    Device source(builder, splits, from.mesh);
    hr::CollectiveOp op =
        source.create(CollectiveKind::Transfer, reshard(source, block, whole, from, sent, cause),
                      splits.blockShape(whole, received), {}, cause);
    op.setTargetMesh(to.mesh);
    if (sent.isSharded())
      op.setSourceLayout(sent.axes);
    if (received.isSharded())
      op.setTargetLayout(received.axes);
    arrived = block.with(op.getResult(0));
  }
  if (received == to)
    return arrived;
  Device target(builder, splits, to.mesh);
  return reshard(target, arrived, whole, received, to, cause);
}

} // namespace headrace
