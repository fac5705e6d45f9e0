#include "runtime/program/Constants.h"

#include "runtime/checkpoint/Assembly.h"
#include "runtime/core/Error.h"
#include "runtime/core/Hash.h"
#include "runtime/core/Residency.h"
#include "runtime/program/Blocks.h"
#include "runtime/program/ConstantUses.h"
#include "runtime/program/Recipes.h"

#include <algorithm>
#include <utility>

namespace headrace {
namespace {

std::string_view bytesIn(const Tensor &tensor) {
  return {static_cast<const char *>(tensor.data), tensor.byteSize()};
}

/// For each of the variant's constants, the largest `ofSource` of the weights that it derives from.
std::vector<uint64_t>
largestOverSources(const format::VariantT &variant,
                   const std::function<uint64_t(const format::SourceT &)> &ofSource) {
  std::vector<uint64_t> largest;
  for (const auto &constant : variant.constants) {
    const format::SourceT *source = constant->contents.AsSource();
    uint64_t number = source ? ofSource(*source) : 0;
    if (const format::DerivedT *recipe = constant->contents.AsDerived())
      for (int32_t operand : recipe->operands)
        number = std::max(number, largest[operand]);
    largest.push_back(number);
  }
  return largest;
}

} // namespace

/// A variant's constants as one device has them.
class ConstantStore::Placement {
public:
  explicit Placement(const format::VariantT &variant)
      : variant(variant), meshes(meshesOf(variant)), axes(variant.constants.size()) {
    for (size_t index = 0; index < axes.size() && !meshes.empty(); ++index) {
      const format::ContentsUnion &contents = variant.constants[index]->contents;
      if (const format::SourceT *source = contents.AsSource(); source && source->layout)
        for (int32_t axis : source->layout->axes)
          for (int32_t part : meshes[source->layout->mesh].partsOf(axis))
            axes[index].emplace(source->layout->mesh, part);
      if (const format::DerivedT *recipe = contents.AsDerived())
        for (int32_t operand : recipe->operands)
          axes[index].insert(axes[operand].begin(), axes[operand].end());
    }
  }

  void moveTo(int64_t next) {
    device = next;
    coordinates.clear();
    for (int32_t mesh = 0; mesh < std::ssize(meshes); ++mesh)
      for (int32_t axis = 0; axis < std::ssize(meshes[mesh].axes); ++axis)
        coordinates[{mesh, axis}] = meshes[mesh].coordinateOf(device, axis);
  }

  bool differsByDevice(int32_t index) const { return !axes[index].empty(); }

  /// A key that is equal for all devices on which the constant has the same value.
  std::string keyOf(int32_t index) const {
    const format::ConstantT &constant = *variant.constants[index];
    std::string key = constant.key;
    if (const format::ShardsT *shards = constant.contents.AsShards())
      key += fmt::format("@{}", shards->segments.at(device)->offset);
    for (const Axis &axis : axes[index])
      key += fmt::format("@{}", coordinates.at(axis));
    return key;
  }

  const format::VariantT &variant;
  std::vector<Mesh> meshes;
  int64_t device = 0;

private:
  using Axis = std::pair<int32_t, int32_t>; ///< A mesh, and one of its axes.

  std::vector<std::set<Axis>> axes; ///< For each constant, those along which it differs.
  std::map<Axis, int64_t> coordinates;
};

std::unique_ptr<ConstantStore> ConstantStore::copy() {
  auto other = std::make_unique<ConstantStore>(findWeight);
  other->segments = segments;
  other->replaced = replaced;
  other->assignmentOf = assignmentOf;
  other->assignments = assignments;
  std::lock_guard lock(mutex);
  other->loaded = loaded;
  return other;
}

void ConstantStore::assign(const LazyTensors &variables) {
  ++assignments;
  for (const auto &[name, value] : variables) {
    assignmentOf[name] = assignments;
    replaced[name] = value;
  }
}

std::vector<uint64_t> ConstantStore::latestAssignments(const format::VariantT &variant) const {
  return largestOverSources(variant, [&](const format::SourceT &source) {
    auto found = source.is_variable ? assignmentOf.find(source.name) : assignmentOf.end();
    return found == assignmentOf.end() ? 0 : found->second;
  });
}

const checkpoint::StoredBytes &ConstantStore::bytesOf(const format::ConstantT &constant,
                                                      const format::SegmentT &segment) const {
  return segments->find(segment,
                        elementCount(constant.shape) * sizeOf(static_cast<DType>(constant.dtype)));
}

Tensor ConstantStore::read(const format::ConstantT &constant,
                           const format::SegmentT &segment) const {
  OwnedBytes bytes = bytesOf(constant, segment).read();
  return Tensor::fromBytes(static_cast<DType>(constant.dtype), constant.shape, bytes.view,
                           bytes.owner);
}

Tensor ConstantStore::readBox(const format::ConstantT &constant,
                              const checkpoint::Slice &box) const {
  auto dtype = static_cast<DType>(constant.dtype);
  checkpoint::Slice all = checkpoint::parseSlice("", constant.shape);
  checkpoint::Piece piece =
      checkpoint::storedPiece(dtype, all, bytesOf(constant, *constant.contents.AsSegment()));
  return checkpoint::assembleBox(dtype, box, all, {&piece, 1});
}

void ConstantStore::check(const format::ConstantT &constant) const {
  bytesOf(constant, *constant.contents.AsSegment()).check();
}

Tensor ConstantStore::read(const format::ConstantT &constant) const {
  if (const format::SegmentT *segment = constant.contents.AsSegment())
    return read(constant, *segment);

  auto dtype = static_cast<DType>(constant.dtype);
  const format::LiteralT *literal = constant.contents.AsLiteral();
  Tensor tensor = Tensor::allocate(dtype, constant.shape);
  if (dtype == DType::String)
    tensor.copyFrom(literal->strings.data());
  else
    tensor.copyFrom(literal->bytes.data());
  return tensor;
}

checkpoint::SavedTensor ConstantStore::findLeaf(const Placement &placement, int32_t index) const {
  const format::ConstantT &constant = *placement.variant.constants[index];
  checkpoint::SavedTensor leaf{.dtype = static_cast<DType>(constant.dtype),
                               .shape = constant.shape};
  if (const format::ShardsT *shards = constant.contents.AsShards()) {
    leaf.read = [&, shards] { return read(constant, *shards->segments.at(placement.device)); };
  } else if (const format::SourceT *source = constant.contents.AsSource()) {
    auto found = source->is_variable ? replaced.find(source->name) : replaced.end();
    checkpoint::SavedTensor weight =
        found == replaced.end() ? findWeight(source->name, source->is_variable) : found->second;
    if (!placement.differsByDevice(index))
      return weight;
    checkpoint::Slice box = boxOf({source->layout->mesh, source->layout->axes}, weight.shape,
                                  placement.meshes, placement.device);
    leaf.read = [weight, box] { return readBlock(weight, box); };
  } else {
    leaf.read = [&] { return read(constant); };
    if (constant.contents.AsSegment())
      leaf.readBox = [&](const checkpoint::Slice &box) { return readBox(constant, box); };
  }
  return leaf;
}

void ConstantStore::dropUnused() {
  std::lock_guard lock(mutex);
  for (auto entry = loaded.begin(); entry != loaded.end();) {
    Loaded &constant = entry->second;
    std::erase_if(constant.users, [](const auto &user) { return user.expired(); });
    entry =
        constant.isPermanent || !constant.users.empty() ? std::next(entry) : loaded.erase(entry);
  }
}

void ConstantStore::shareRepeated(std::span<Loaded> made) const {
  std::map<uint64_t, const Tensor *> byChecksum;
  for (const auto &[key, constant] : loaded)
    if (constant.checksum)
      byChecksum.emplace(*constant.checksum, &constant.value);
  for (Loaded &constant : made) {
    if (!constant.checksum)
      continue;
    Tensor &value = constant.value;
    const Tensor &first = *byChecksum.try_emplace(*constant.checksum, &value).first->second;
    if (first.data != value.data && first.dtype == value.dtype && bytesIn(first) == bytesIn(value))
      value = {value.dtype, value.shape, first.data, first.owner};
  }
}

std::vector<Tensor> ConstantStore::load(const format::VariantT &variant, ThreadPool &pool,
                                        int64_t device, const std::shared_ptr<const void> &user) {
  Placement placement(variant);
  placement.moveTo(device);
  return load(placement, pool, user);
}

std::vector<Tensor> ConstantStore::load(const Placement &placement, ThreadPool &pool,
                                        const std::shared_ptr<const void> &user) {
  constexpr size_t worthSharing = 64 << 10, worthTrimming = 16 << 20;
  const format::VariantT &variant = placement.variant;
  std::vector<uint64_t> latest = latestAssignments(variant);
  std::vector<int32_t> used = constantsUsedBy(placement.device, variant, placement.meshes), missing;
  std::vector<Tensor> values(variant.constants.size());
  auto claim = [&](Loaded &constant) {
    if (user)
      constant.users.insert(user);
    else
      constant.isPermanent = true;
    return constant.value;
  };

  std::lock_guard loading(loadMutex);
  std::unique_lock lock(mutex);
  for (int32_t index : used) {
    auto found = loaded.find(placement.keyOf(index));
    if (found != loaded.end() && found->second.assignment == latest[index]) {
      values[index] = claim(found->second);
      continue;
    }
    // An outdated value is freed before the new one takes memory.
    if (found != loaded.end())
      loaded.erase(found);
    missing.push_back(index);
  }
  lock.unlock();
  dropUnused();
  if (missing.empty())
    return values;

  evaluateRecipes(
      variant, missing, [&](int32_t index) { return findLeaf(placement, index); }, values, pool);
  // A graph repeats a constant in each function that uses it, under other names. A .hrx file has
  // stored such repeats once already.
  std::vector<uint64_t> hasVariable =
      largestOverSources(variant, [](const format::SourceT &source) { return source.is_variable; });
  std::vector<Loaded> made;
  size_t bytes = 0;
  for (int32_t index : missing) {
    const Tensor &value = made.emplace_back(std::exchange(values[index], {}), latest[index]).value;
    const format::ContentsUnion &contents = variant.constants[index]->contents;
    if ((contents.AsSource() || contents.AsDerived()) && !hasVariable[index] &&
        value.dtype != DType::String && value.byteSize() >= worthSharing)
      made.back().checksum = checksum(bytesIn(value));
    bytes += value.byteSize();
  }

  lock.lock();
  shareRepeated(made);
  for (size_t position = 0; position < made.size(); ++position)
    values[missing[position]] =
        claim(loaded[placement.keyOf(missing[position])] = std::move(made[position]));
  lock.unlock();
  if (bytes >= worthTrimming)
    trimHeap();
  return values;
}

void ConstantStore::storeWeights(format::VariantT &variant, SegmentWriter &writer) const {
  Placement placement(variant);
  for (int32_t index = 0; index < std::ssize(variant.constants); ++index)
    if (variant.constants[index]->contents.AsSource())
      writer.place(findLeaf(placement, index).read(), *variant.constants[index]);
}

void ConstantStore::store(format::VariantT &variant, SegmentWriter &writer, ThreadPool &pool) {
  Placement placement(variant);
  int64_t devices = deviceCountOf(placement.meshes);
  std::map<int32_t, Tensor> common;
  std::map<int32_t, format::ShardsT> shards;
  std::map<std::string, format::SegmentT> placed;
  for (int64_t device = 0; device < devices; ++device) {
    placement.moveTo(device);
    std::vector<Tensor> values = load(placement, pool, nullptr);
    for (int32_t index : constantsUsedBy(device, variant, placement.meshes)) {
      if (!placement.differsByDevice(index)) {
        common.try_emplace(index, values[index]);
        continue;
      }
      auto [segment, isNew] = placed.try_emplace(placement.keyOf(index));
      if (isNew)
        segment->second = writer.place(values[index]);
      // An earlier device that never reads the constant gets this one's segment.
      while (std::ssize(shards[index].segments) <= device)
        shards[index].segments.push_back(std::make_unique<format::SegmentT>(segment->second));
    }
  }

  std::vector<std::unique_ptr<format::ConstantT>> kept;
  for (const auto &buffer : variant.buffers) {
    if (buffer->storage != format::Storage::Constant)
      continue;
    format::ConstantT &constant = *kept.emplace_back(std::move(variant.constants[buffer->index]));
    if (auto found = common.find(buffer->index); found != common.end())
      writer.place(found->second, constant);
    else
      constant.contents.Set(std::move(shards[buffer->index]));
    buffer->index = static_cast<int32_t>(kept.size() - 1);
  }
  variant.constants = std::move(kept);
}

} // namespace headrace
