#include "compiler/backend/cpu/Passes.h"
#include "compiler/backend/cpu/loops/Tiling.h"

namespace headrace {

#define GEN_PASS_DEF_TILEELEMENTWISE
#include "CpuPasses.h.inc"

namespace {

class ElementwiseTiler {
public:
  ElementwiseTiler(linalg::LinalgOp op, int64_t tileSize)
      : op(op), nest(Nest::of(op)), builder(op), last(nest.rank() - 1),
        isFlat(hasFlatTiles(op) && !provablyAtMost(nest.sizes[last - 1], 2)),
        across(isFlat ? last - 1 : transposedDim()), step(across     ? lanesFor(op)
                                                          : tileSize ? tileSize
                                                                     : stepFor(op)) {}

  void run() {
    if (!isa<func::FuncOp>(op->getParentOp()))
      return tileBlock(Sizes(nest.rank()), nest.sizes);
    builder.parallel(nest.sizes, blocks(), [&](ArrayRef<Size> starts, ArrayRef<Size> extents) {
      tileBlock(starts, extents);
    });
  }

private:
  /// A dimension along which an input is contiguous, if it is not so along the last. Square tiles
  /// of the two are transposed in registers.
  std::optional<int64_t> transposedDim() const {
    auto fillsTile = [&](int64_t dim) {
      return !provablyAtMost(nest.sizes[dim], lanesFor(op) / 2);
    };
    for (const View &input : nest.inputs)
      for (int64_t dim = 0; dim < last; ++dim)
        if (input.strides[dim] == 1 && input.strides[last] != 0 && input.strides[last] != 1 &&
            fillsTile(dim) && fillsTile(last))
          return dim;
    return std::nullopt;
  }

  /// The block that one iteration of the parallel loop covers. It is large enough that the
  /// divisions which find its position do not matter.
  Axes blocks() const {
    Axes blocks(nest.rank(), 1);
    constexpr int64_t flatTilesPerBlock = 32;
    int64_t room = 2048;
    for (int64_t dim = last; dim >= 0 && room > 1; --dim) {
      int64_t size = std::max<int64_t>(nest.sizes[dim].number().value_or(room), 1);
      blocks[dim] = dim == last ? llvm::alignTo(std::min(size, room), step) : std::min(size, room);
      room = across ? 1 : room / blocks[dim];
    }
    if (across)
      blocks[*across] = isFlat ? flatTilesPerBlock * step : step;
    return blocks;
  }

  void tileBlock(ArrayRef<Size> starts, ArrayRef<Size> extents) {
    if (nest.rank() == 0)
      return void(createTile(builder, op, nest.part({}, {}, {})));
    Axes inner = across ? Axes{*across, last} : Axes{last}, outer = axesBelow(nest.rank(), inner);
    builder.loops(pick(extents, outer), [&](ArrayRef<Size> position) {
      Sizes origin(starts), sizes;
      for (auto [dim, offset] : llvm::zip(outer, position))
        origin[dim] += offset;
      auto nestTiles = [&](auto &self) -> void {
        if (sizes.size() == inner.size())
          return void(createTile(builder, op, nest.part(origin, inner, sizes)));
        int64_t dim = inner[sizes.size()];
        builder.tileLoop(extents[dim], step, [&](const Size &offset, const Size &size) {
          origin[dim] += offset;
          sizes.push_back(size);
          self(self);
        });
      };
      nestTiles(nestTiles);
    });
  }

  linalg::LinalgOp op;
  Nest nest;
  LoopBuilder builder;
  int64_t last;
  bool isFlat;
  std::optional<int64_t> across; ///< The dimension of a tile's rows, if it has several.
  int64_t step;
};

struct TileElementwise : HeadracePass<impl::TileElementwiseBase<TileElementwise>> {
  using HeadracePass::HeadracePass;

  void transform() override {
    if (tileSize < 0)
      fail(Fault::Input, "the tile size must be positive");
    for (linalg::LinalgOp op : collect<linalg::LinalgOp>(getOperation())) {
      if (op->hasAttr(tileAttr) || op.getNumReductionLoops() > 0)
        continue;
      ElementwiseTiler(op, tileSize).run();
      op->erase();
    }
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace headrace
