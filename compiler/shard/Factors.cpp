#include "compiler/shard/Factors.h"

#include "compiler/ir/Primitives.h"
#include "compiler/ir/Types.h"
#include "compiler/shard/HostBatches.h"

namespace headrace {
namespace {

using Kind = Factor::Kind;

/// Collects the factors of one op.
class RuleBuilder {
public:
  explicit RuleBuilder(ArrayRef<Sizes> shapes) { rule.shapes.assign(shapes.begin(), shapes.end()); }

  void describe(hr::PrimitiveOp op) {
    using namespace hr;
    visitPrimitive(
        op, [&](ElementwiseOp) { passAll(); }, [&](ConcatOp op) { passAll(op.getAxis()); },
        [&](OneOf<ReduceOp, ContractOp, ConvolveOp, PoolOp, TransposeOp, ReshapeOp, BroadcastOp,
                  SliceOp, UpdateSliceOp, PadOp, GatherOp, ScatterOp, ScanOp, SortOp, IotaOp> auto
                op) { addFactors(op); },
        // With no factors, each device computes the whole. RandomWords.h has a way around that.
        [](OneOf<RandomBitsOp, FromSizesOp, PackOp, WinogradFilterOp> auto) {});
  }

  /// Each dimension but one is the same in all of the tensors.
  void passAll(size_t except = SIZE_MAX) {
    for (size_t dim = 0; dim < resultShape().size(); ++dim)
      if (dim != except)
        pass(dim);
  }

  Rule rule;

private:
  using Dims = SmallVector<std::pair<size_t, size_t>, 3>;

  size_t result() const { return rule.shapes.size() - 1; }
  const Sizes &inputShape() const { return rule.shapes.front(); }
  const Sizes &resultShape() const { return rule.shapes.back(); }

  void add(Kind kind, const Dims &dims, Factor::Window window = {}) {
    rule.factors.push_back({kind, dims, std::move(window)});
  }

  void pass(size_t dim) {
    Dims dims;
    for (auto [tensor, shape] : llvm::enumerate(rule.shapes))
      if (!shape.empty())
        dims.emplace_back(tensor, dim);
    add(Kind::Passed, dims);
  }

  void addWindow(size_t dim, int64_t stride, const Size &offset, int64_t reach) {
    add(Kind::Windowed, {{0, dim}, {result(), dim}}, {stride, offset, reach});
  }

  void addFactors(hr::IotaOp) { pass(0); }

  void addFactors(hr::ScanOp op) {
    passAll(op.getAxis());
    add(Kind::Scanned, {{0, op.getAxis()}, {1, op.getAxis()}});
  }

  void addFactors(hr::SortOp) {
    size_t last = resultShape().size() - 1;
    passAll(last);
    add(Kind::Ranked, {{0, last}});
  }

  void addFactors(hr::ReduceOp op) {
    for (size_t dim = 0, kept = 0; dim < inputShape().size(); ++dim) {
      if (llvm::is_contained(op.getAxes(), dim))
        add(Kind::Reduced, {{0, dim}});
      else
        add(Kind::Passed, {{0, dim}, {1, kept++}});
    }
  }

  void addFactors(hr::ContractOp op) {
    for (size_t label = 0, rank = resultShape().size(); label <= rank; ++label) {
      Dims dims;
      for (auto [tensor, labels] :
           llvm::enumerate(std::array{op.getLhsLabels(), op.getRhsLabels()}))
        if (const auto *found = llvm::find(labels, label); found != labels.end())
          dims.emplace_back(tensor, found - labels.begin());
      if (label < rank)
        dims.emplace_back(2, label);
      add(label < rank ? Kind::Passed : Kind::Reduced, dims);
    }
  }

  void addFactors(hr::ConvolveOp op) {
    size_t last = resultShape().size() - 1;
    add(Kind::Passed, {{0, 0}, {2, 0}});
    for (auto [dim, before, taps, stride, dilation] : llvm::enumerate(
             sizesOf(op.getPadding()), op.getWindow(), op.getStrides(), op.getDilations())) {
      // In the gradient of a filter, the "filter" is about as large as the image.
      const Size &places = resultShape()[dim + 1];
      if (provablyAtMost(places + 1, taps) && isIn(dtypeOf(op), Floats))
        add(Kind::Swept, {{0, dim + 1}, {1, dim}},
            {dilation, 0 - before, (places - 1) * stride + 1});
      else
        addWindow(dim + 1, stride, 0 - before, (taps - 1) * dilation + 1);
    }
    if (op.getGroups() == 1) {
      add(Kind::Passed, {{1, last}, {2, last}});
      add(Kind::Reduced, {{0, last}, {1, last - 1}});
    } else if (auto groups = static_cast<int64_t>(op.getGroups());
               inputShape().back() == groups && resultShape().back() == groups) {
      pass(last);
    }
  }

  void addFactors(hr::PoolOp op) {
    pass(0);
    pass(resultShape().size() - 1);
    for (auto [dim, before] : llvm::enumerate(sizesOf(op.getPadding())))
      addWindow(dim + 1, op.getStrides()[dim], 0 - before, op.getWindow()[dim]);
  }

  void addFactors(hr::TransposeOp op) {
    for (auto [dim, source] : llvm::enumerate(op.getPermutation()))
      add(Kind::Passed, {{0, source}, {1, dim}});
  }

  /// Pairs off the shortest runs of dimensions that hold as many elements as each other.
  void addFactors(hr::ReshapeOp) {
    std::array<size_t, 2> next = {0, 0};
    while (std::optional<Dims> run = nextRun(next)) {
      add(run->size() == 2 ? Kind::Passed : Kind::Compound, *run);
      for (auto [tensor, dim] : *run)
        next[tensor] = dim + 1;
    }
  }

  std::optional<Dims> nextRun(std::array<size_t, 2> first) const {
    Dims dims;
    Size elements = 1;
    for (size_t i = first[0]; i < inputShape().size(); ++i) {
      if (inputShape()[i] == 1)
        continue;
      dims.emplace_back(0, i);
      elements *= inputShape()[i];
      Dims both = dims;
      Size others = 1;
      for (size_t j = first[1]; j < resultShape().size(); ++j) {
        if (resultShape()[j] == 1)
          continue;
        both.emplace_back(1, j);
        if ((others *= resultShape()[j]) == elements)
          return both;
      }
    }
    return std::nullopt;
  }

  void addFactors(hr::BroadcastOp op) {
    for (size_t dim = 0; dim < resultShape().size(); ++dim) {
      const auto *found = llvm::find(op.getAxes(), dim);
      if (found == op.getAxes().end())
        add(Kind::Passed, {{1, dim}});
      else
        add(Kind::Passed, {{0, found - op.getAxes().begin()}, {1, dim}});
    }
  }

  void addFactors(hr::SliceOp op) {
    for (auto [dim, start, stride] : llvm::enumerate(sizesOf(op.getStarts()), op.getStrides())) {
      if (inputShape()[dim] == resultShape()[dim] && stride == 1)
        pass(dim);
      else if (inputShape()[dim] == resultShape()[dim] * stride)
        add(Kind::Compound, {{0, dim}, {1, dim}}, {stride});
      else if (stride > 0)
        addWindow(dim, stride, start, 1);
    }
  }

  void addFactors(hr::PadOp op) {
    for (auto [dim, before] : llvm::enumerate(sizesOf(op.getBefore()))) {
      if (inputShape()[dim] == resultShape()[dim])
        pass(dim);
      else
        addWindow(dim, 1, 0 - before, 1);
    }
  }

  void addFactors(hr::UpdateSliceOp) {
    for (size_t dim = 0; dim < resultShape().size(); ++dim)
      if (rule.shapes[1][dim] == resultShape()[dim] && inputShape()[dim] == resultShape()[dim])
        pass(dim);
  }

  void addFactors(hr::GatherOp op) {
    size_t axis = op.getAxis(), batch = op.getBatchAxes(), picking = rule.shapes[1].size() - batch;
    for (size_t dim = 0; dim < inputShape().size(); ++dim) {
      if (dim < batch)
        pass(dim);
      else if (dim == axis)
        add(Kind::Indexed, {{0, dim}});
      else
        add(Kind::Passed, {{0, dim}, {2, dim < axis ? dim : dim + picking - 1}});
    }
    for (size_t dim = 0; dim < picking; ++dim)
      add(Kind::Passed, {{1, batch + dim}, {2, axis + dim}});
    rule.canRouteRows = axis == 0;
  }

  void addFactors(hr::ScatterOp op) {
    using enum Function;
    add(Kind::Indexed, {{0, 0}, {3, 0}});
    // With these functions, the order of the updates does not matter.
    rule.canRouteRows = llvm::is_contained({Add, Sub, Max, Min, And, Or}, op.getFunction());
    if (rule.canRouteRows)
      add(Kind::Reduced, {{1, 0}, {2, 0}});
    for (size_t dim = 1; dim < resultShape().size(); ++dim)
      add(Kind::Passed, {{0, dim}, {2, dim}, {3, dim}});
  }
};

Rule ruleOf(hr::HostOp op, ArrayRef<Sizes> shapes, const Splits &splits) {
  Rule rule{SmallVector<Sizes, 3>(shapes)};
  // With several meshes, all devices are told the sizes that the first has found.
  if (op.getWrites() || runsDiffer(splits.meshes))
    return rule;
  HostBatch batch = HostBatch::of(op, [&](Value tensor) { return splits.sizes.shapeOf(tensor); });
  for (size_t dim = 0; dim < batch.shape.size(); ++dim) {
    Factor &factor = rule.factors.emplace_back();
    for (size_t input : batch.inputs)
      factor.dims.emplace_back(input, dim);
    for (size_t result = op.getInputs().size(); result < shapes.size(); ++result)
      factor.dims.emplace_back(result, dim);
  }
  return rule;
}

/// Whether the op would leave most devices idle or wrong if this factor were sharded.
bool isUseless(const Factor &factor, const Rule &rule, Operation *op, const Splits &splits) {
  auto sizeAt = [&](size_t index) {
    return rule.shapes[factor.dims[index].first][factor.dims[index].second];
  };
  // A broadcast may stretch a dimension of size 1.
  if (isa<hr::BroadcastOp>(op))
    return factor.dims.size() == 2 && sizeAt(0) != sizeAt(1);
  if (factor.kind != Kind::Windowed || !isa<hr::SliceOp, hr::PadOp>(op))
    return isDataDependent(factor.window.offset);
  // Under half of a dimension would lie on only a few of the devices.
  double input = splits.sizes.typical(sizeAt(0));
  double spanned = splits.sizes.typical(sizeAt(1) * factor.window.stride);
  return isDataDependent(factor.window.offset) ||
         2 * std::min(input, spanned) <= std::max(input, spanned);
}

void keepShardable(Rule &rule, ArrayRef<Value> tensors, const Splits &splits) {
  llvm::erase_if(rule.factors, [&](const Factor &factor) {
    bool onlyKeeps = factor.kind == Kind::Passed || factor.kind == Kind::Compound;
    return llvm::any_of(factor.dims, [&](auto place) {
      DType dtype = dtypeOf(tensors[place.first]);
      return !canShard(rule.shapes[place.first][place.second], dtype, splits) ||
             (dtype == DType::String && !onlyKeeps);
    });
  });
}

} // namespace

bool canShard(const Size &size, DType dtype, const Splits &splits) {
  if (dtype == DType::String && splits.isPortable)
    return false;
  return size.number() ? size.number() > 0 : !isDataDependent(size);
}

Rule Rule::of(Operation *op, const Splits &splits) {
  SmallVector<Value> tensors(llvm::make_filter_range(op->getOperands(), isTensor));
  llvm::append_range(tensors, op->getResults());
  auto shapes =
      llvm::map_to_vector<3>(tensors, [&](Value tensor) { return splits.sizes.shapeOf(tensor); });
  auto primitive = dyn_cast<hr::PrimitiveOp>(op);
  Rule rule =
      primitive ? complete(primitive, shapes) : ruleOf(cast<hr::HostOp>(op), shapes, splits);
  keepShardable(rule, tensors, splits);
  llvm::erase_if(rule.factors,
                 [&](const Factor &factor) { return isUseless(factor, rule, op, splits); });
  // Each device finds a count of its own when it scatters, which several meshes do not allow.
  rule.canRouteRows &= !splits.isPortable && !(isa<hr::ScatterOp>(op) && runsDiffer(splits.meshes));
  return rule;
}

Rule Rule::complete(hr::PrimitiveOp op, ArrayRef<Sizes> shapes) {
  RuleBuilder builder(shapes);
  builder.describe(op);
  return std::move(builder.rule);
}

Rule Rule::identity(Value tensor, const Splits &splits) {
  Sizes shape = splits.sizes.shapeOf(tensor);
  RuleBuilder builder({shape, shape});
  builder.passAll();
  keepShardable(builder.rule, {tensor, tensor}, splits);
  return std::move(builder.rule);
}

} // namespace headrace
