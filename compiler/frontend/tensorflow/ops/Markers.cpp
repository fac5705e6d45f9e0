// What a graph for DTensor, XLA or a TPU says about placement. `form-tpu-clusters` removes the ops
// that have no rewrite.

#include "compiler/frontend/tensorflow/ops/OpTable.h"
#include "compiler/frontend/tensorflow/placement/Replicas.h"
#include "compiler/frontend/tensorflow/placement/ShardingSpecs.h"
#include "compiler/ir/Meshes.h"

namespace headrace {
namespace {

Results needsEmbeddingHardware(const TfOp &) {
  fail(Fault::Unsupported, "it needs a TPU's embedding hardware");
}

// Layouts. None changes a value, so one that does not fit the module's meshes is dropped.

/// Whether `x` should get a layout. Constant scalars and vectors of sizes get none, since an
/// `hr.layout` would hide their values from the rewrites that need them.
bool takesLayout(const Array &x) {
  if (!isIn(x.dtype(), Values) || !isSmall(x.value()))
    return isIn(x.dtype(), Values);
  return !x.builder().sizesIn(x.value()) && (x.rank() > 0 || !x.builder().valueOf(x.value()));
}

Array withLayout(const Array &x, const Layout &layout, Value like = {}) {
  GraphBuilder &builder = x.builder();
  if (!takesLayout(x))
    return x;
  return x.with(hr::LayoutOp::create(builder.raw(), builder.currentLocation(), x.value().getType(),
                                     x.value(), like, layout.mesh, layout.axes));
}

/// Which of `meshes` stands for the graph's mesh `named`, as a user may have replaced it.
std::optional<int32_t> findMesh(ArrayRef<Mesh> meshes, const Mesh &named) {
  auto likeness = [&](const Mesh &mesh) {
    bool hasAxes =
        std::ranges::equal(mesh.axes, named.axes, {}, &Mesh::Axis::name, &Mesh::Axis::name);
    return mesh == named ? 3 : !hasAxes ? 0 : mesh.name == named.name ? 2 : 1;
  };
  const Mesh *best = std::ranges::max_element(meshes, {}, likeness);
  if (meshes.size() == 1 || (!meshes.empty() && likeness(*best) > 0))
    return static_cast<int32_t>(best - meshes.begin());
  return std::nullopt;
}

Array onMesh(const TfOp &op, const Mesh &named, std::vector<int32_t> axes) {
  std::vector<Mesh> meshes = meshesOf(op.source());
  std::optional<int32_t> mesh = findMesh(meshes, named);
  if (!mesh)
    return op[0];
  if (std::ssize(axes) > op[0].rank())
    fail(Fault::Model, "its layout has {} dimensions, but its input has {}", axes.size(),
         op[0].rank());
  const std::vector<Mesh::Axis> &own = meshes[*mesh].axes;
  for (int32_t &axis : axes) {
    if (axis < 0)
      continue;
    std::vector<int32_t> parts = named.partsOf(axis);
    for (int32_t &part : parts) {
      auto found = std::ranges::find(own, named.axes[part].name, &Mesh::Axis::name);
      part = found == own.end() ? Layout::any : static_cast<int32_t>(found - own.begin());
    }
    axis = llvm::is_contained(parts, Layout::any) ? Layout::any : meshes[*mesh].join(parts);
  }
  axes.resize(op[0].rank(), Layout::unsharded);
  return withLayout(op[0], {*mesh, axes});
}

Array relayout(const TfOp &op) {
  auto layout = DTensorLayout::parse(op.text("layout"));
  return layout ? onMesh(op, layout->mesh, layout->axes) : op[0];
}

Array copyToMesh(const TfOp &op) {
  // Older graphs give a whole layout.
  if (op.source()->hasAttr("layout"))
    return relayout(op);
  std::optional<Mesh> mesh = parseDTensorMesh(op.text("mesh"));
  return mesh ? onMesh(op, *mesh, std::vector(op[0].rank(), Layout::any)) : op[0];
}

Array relayoutLike(const TfOp &op) {
  if (meshesOf(op.source()).empty() || op[0].rank() != op[1].rank() || !takesLayout(op[1]))
    return op[0];
  return withLayout(op[0], {0, std::vector(op[0].rank(), Layout::any)}, op[1].value());
}

/// The mesh axis with the same size and device stride as `cut`, or else any free axis of that size.
int32_t axisFor(const Tiling::Cut &cut, const Mesh &mesh, ArrayRef<int32_t> taken) {
  int32_t best = Layout::any;
  int64_t stride = std::ssize(mesh.devices);
  for (int32_t index = 0; index < std::ssize(mesh.axes); ++index) {
    const Mesh::Axis &axis = mesh.axes[index];
    stride /= axis.size;
    if (axis.size == cut.count && axis.name != replicaAxis && !llvm::is_contained(taken, index) &&
        (best == Layout::any || stride == cut.stride))
      best = index;
  }
  return best;
}

Array xlaSharding(const TfOp &op) {
  std::vector<Mesh> meshes = meshesOf(op.source());
  StringRef key = shardingAttr;
  auto tiling = Tiling::parse(op.text(op.source()->hasAttr(key) ? key : "sharding"));
  if (meshes.size() != 1 || !tiling ||
      (!tiling->cuts.empty() && std::ssize(tiling->cuts) != op[0].rank()))
    return op[0];
  const std::string &name = meshes[0].name;
  Mesh tiles =
      name.starts_with(fmt::format("{}0=", tileAxisPrefix)) ? Mesh::parse(name) : meshes[0];
  std::vector<int32_t> axes(op[0].rank(), Layout::unsharded);
  for (auto [axis, cut] : llvm::zip(axes, tiling->cuts))
    if (cut.count > 1)
      axis = axisFor(cut, tiles, axes);
  for (int64_t dim : op.integers("unspecified_dims"))
    axes[op[0].axis(dim)] = Layout::any;
  return onMesh(op, tiles, axes);
}

// Replicas.

Array withLeadingAxis(const Array &x) {
  Sizes shape = {1};
  llvm::append_range(shape, x.shape());
  return reshape(x, shape);
}

Array rowOf(const Array &x, const Size &index) {
  return reshape(sliceAxis(x, 0, index, 1), ArrayRef(x.shape()).drop_front());
}

/// A collective among the replicas, whose result has `rows` for its first size.
hr::CollectiveOp exchange(format::CollectiveKind kind, const Array &x, int64_t rows, int32_t axis,
                          StringRef cause) {
  requireType(x, Numbers | Bools);
  if (llvm::any_of(x.shape(), isDataDependent))
    fail(Fault::Unsupported, "its input's shape depends on data, so replicas may disagree on it");
  auto type = cast<RankedTensorType>(x.value().getType());
  SmallVector<int64_t> shape(type.getShape());
  shape[0] = rows;
  Type result = type.clone(shape);
  return hr::CollectiveOp::create(x.builder().raw(), x.builder().currentLocation(),
                                  TypeRange(result), kind, ValueRange(x.value()), /*mesh=*/0,
                                  ArrayRef(axis), cause);
}

Array replicatedInput(const TfOp &op) {
  SmallVector<Array> rows = op.operands();
  int32_t axis = findReplicaAxis(op.source(), std::ssize(rows));
  for (Array &row : rows) {
    requireType(row, Values);
    requireSameType(row, op[0]);
    row = withLeadingAxis(requireShape(row, op[0].shape(), "a replica's input"));
  }
  return rowOf(concat(rows, 0), op.builder().coordinate(0, axis));
}

Results replicatedOutput(const TfOp &op) {
  auto count = static_cast<int64_t>(op.resultCount());
  int32_t axis = findReplicaAxis(op.source(), count);
  hr::CollectiveOp all = exchange(format::CollectiveKind::AllGather, withLeadingAxis(op[0]), count,
                                  axis, "each replica's result leaves the computation");
  all.getRangeMutable().assign(op.builder().indices({count, 0, 0}));
  Results results;
  for (int64_t replica = 0; replica < count; ++replica)
    results.push_back(rowOf(op[0].with(all->getResult(0)), replica));
  return results;
}

/// One all-reduce serves all groups: each has a row, to which only its members add.
Array crossReplicaSum(const TfOp &op) {
  GraphBuilder &builder = op.builder();
  requireType(op[0], Numbers);
  requireRank(op[1], 2, "group_assignment");
  Axes members = op.numbers(1), sorted = members;
  llvm::sort(sorted);
  if (members.empty() || !llvm::equal(sorted, llvm::seq<int64_t>(std::ssize(members))))
    fail(Fault::Model, "its group_assignment must hold each replica once");
  if (members.size() == 1)
    return op[0];
  int32_t axis = findReplicaAxis(op.source(), std::ssize(members));
  int64_t groups = staticShapeOf(op[1].shape())[0];

  Array rows = withLeadingAxis(convert(op[0], accumulatorOf(op[0].dtype()))), group;
  if (groups > 1) {
    Sizes groupOf(members.size());
    for (auto [place, replica] : llvm::enumerate(members))
      groupOf[replica] = static_cast<int64_t>(place) / (std::ssize(members) / groups);
    group =
        sliceAxis(sizeVector(builder, DType::Int32, groupOf), 0, builder.coordinate(0, axis), 1);
    Sizes shape = rows.shape();
    shape[0] = groups;
    Array isOwn = equal(iota(builder, DType::Int32, groups), group);
    rows = select(broadcast(isOwn, shape, {0}), rows, -0.0);
  }
  hr::CollectiveOp sum = exchange(format::CollectiveKind::AllReduce, rows, groups, axis,
                                  "the graph sums over its replicas");
  sum.setFunction(Function::Add);
  rows = rows.with(sum->getResult(0));
  return convert(rowOf(groups > 1 ? gather(rows, group, 0) : rows, 0), op[0].dtype());
}

OpDefs markerOps() {
  return {
      {"XlaSharding",
       "input -> output:T",
       xlaSharding,
       {{"sharding", ""}, {"unspecified_dims", std::vector<int64_t>()}}},
      {"Relayout", "input -> output:T", relayout},
      {"RelayoutLike", "input, layout_input? -> output:T", relayoutLike},
      {"CopyToMesh", "input -> output:T", copyToMesh},
      {"CopyToMeshGrad", "input, forward_input? -> output:T", relayoutLike},
      {"CrossReplicaSum", "input, group_assignment! -> output:T", crossReplicaSum},
      {"TPUReplicateMetadata", "->", nullptr},
      {"TPUReplicatedInput", "inputs* -> output:T", replicatedInput},
      {"TPUReplicatedOutput", "input -> outputs*num_replicas:T", replicatedOutput},
      {"TPUPartitionedInput", "inputs* -> output:T", nullptr},
      {"TPUPartitionedInputV2", "inputs* -> output:T", nullptr},
      {"TPUPartitionedOutput", "inputs -> output*num_splits:T", nullptr},
      {"TPUPartitionedOutputV2", "inputs -> output*num_splits:T", nullptr},
      {"TPUCompilationResult", "-> output:string", nullptr},
      {"RecvTPUEmbeddingActivations",
       "-> outputs*num_outputs:float32",
       needsEmbeddingHardware,
       {},
       Effect::Writes},
      {"SendTPUEmbeddingGradients",
       "inputs*, learning_rates* ->",
       needsEmbeddingHardware,
       {},
       Effect::Writes},
  };
}

const OpFamily markerFamily(Tier::Elementwise, markerOps);

} // namespace
} // namespace headrace
