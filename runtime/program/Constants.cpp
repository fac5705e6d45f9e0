#include "runtime/program/Constants.h"

#include "runtime/core/Error.h"
#include "runtime/core/Hash.h"
#include "runtime/core/ThreadPool.h"

#include <algorithm>

namespace headrace {

std::unique_ptr<ConstantStore> ConstantStore::with(std::map<std::string, Tensor> weights) {
  auto other = std::make_unique<ConstantStore>(readWeight);
  other->segments = segments;
  other->mapping = mapping;
  std::lock_guard lock(mutex);
  for (const auto &[key, constant] : loaded)
    if (std::ranges::none_of(constant->sources, [&](auto &name) { return weights.contains(name); }))
      other->loaded.emplace_hint(other->loaded.end(), key, constant);
  other->replaced = std::move(weights);
  other->replaced.insert(replaced.begin(), replaced.end());
  return other;
}

Tensor ConstantStore::read(const format::ConstantT &constant) const {
  auto dtype = static_cast<DType>(constant.dtype);
  if (const format::SourceT *source = constant.contents.AsSource()) {
    auto found = replaced.find(source->name);
    return found == replaced.end() ? readWeight(source->name) : found->second;
  }

  if (const format::SegmentT *segment = constant.contents.AsSegment()) {
    std::string_view bytes = segments.substr(std::min<size_t>(segment->offset, segments.size()),
                                             elementCount(constant.shape) * sizeOf(dtype));
    if (checksum(bytes) != segment->checksum)
      fail(Fault::Model, "the .hrx file is damaged: a weight's checksum does not match");
    return Tensor::fromBytes(dtype, constant.shape, bytes, mapping);
  }

  const format::LiteralT *literal = constant.contents.AsLiteral();
  Tensor tensor = Tensor::allocate(dtype, constant.shape);
  if (dtype == DType::String)
    tensor.copyFrom(literal->strings.data());
  else
    tensor.copyFrom(literal->bytes.data());
  return tensor;
}

ConstantStore::Loaded ConstantStore::valueOf(const format::VariantT &variant, int32_t index) const {
  // Operands come before their users, so the smallest index that is wanted can always be made.
  std::set<int32_t> wanted;
  for (std::vector<int32_t> stack = {index}; !stack.empty();) {
    int32_t next = stack.back();
    stack.pop_back();
    const format::DerivedT *recipe = variant.constants[next]->contents.AsDerived();
    if (wanted.insert(next).second && recipe)
      stack.insert(stack.end(), recipe->operands.begin(), recipe->operands.end());
  }
  std::map<int32_t, Tensor> memo;
  std::set<std::string> sources;
  for (int32_t next : wanted) {
    const format::ConstantT &constant = *variant.constants[next];
    const format::DerivedT *recipe = constant.contents.AsDerived();
    Tensor &value = memo[next];
    if (const format::SourceT *source = constant.contents.AsSource())
      sources.insert(source->name);
    if (!recipe) {
      value = read(constant);
      continue;
    }
    std::vector<Tensor> operands;
    operands.reserve(recipe->operands.size());
    for (int32_t operand : recipe->operands)
      operands.push_back(memo[operand]);
    Primitive primitive = fromFormat(*recipe->primitive);
    if (primitive.kind == PrimitiveKind::Reshape) {
      value = operands[0];
      value.shape = constant.shape;
      continue;
    }
    value = Tensor::allocate(static_cast<DType>(constant.dtype), constant.shape);
    withContext([&] { evaluate(primitive, {operands, recipe->parameters}, value); }, "node '{}'",
                recipe->node);
  }
  return {memo[index], std::move(sources)};
}

std::vector<Tensor> ConstantStore::load(const format::VariantT &variant, ThreadPool &pool) {
  std::lock_guard lock(mutex);
  std::vector<Tensor> values(variant.constants.size());
  std::vector<int32_t> missing;
  for (const auto &buffer : variant.buffers) {
    if (buffer->storage != format::Storage::Constant)
      continue;
    auto found = loaded.find(variant.constants[buffer->index]->key);
    if (found == loaded.end())
      missing.push_back(buffer->index);
    else
      values[buffer->index] = found->second->value;
  }

  std::vector<std::shared_ptr<const Loaded>> made(missing.size());
  std::vector<std::exception_ptr> errors(missing.size());
  FlushDenormals flush;
  pool.run(std::ssize(missing), [&](int64_t task, unsigned) {
    try {
      made[task] = std::make_shared<const Loaded>(valueOf(variant, missing[task]));
    } catch (...) {
      errors[task] = std::current_exception();
    }
  });
  for (const std::exception_ptr &error : errors)
    if (error)
      std::rethrow_exception(error);
  for (size_t task = 0; task < missing.size(); ++task) {
    values[missing[task]] = made[task]->value;
    loaded[variant.constants[missing[task]]->key] = made[task];
  }
  return values;
}

void ConstantStore::store(format::VariantT &variant, SegmentWriter &writer, ThreadPool &pool) {
  std::vector<Tensor> values = load(variant, pool);
  std::vector<std::unique_ptr<format::ConstantT>> kept;
  for (const auto &buffer : variant.buffers) {
    if (buffer->storage != format::Storage::Constant)
      continue;
    const Tensor &value = values[buffer->index];
    format::ConstantT &constant = *kept.emplace_back(std::move(variant.constants[buffer->index]));
    writer.place(value, constant);
    buffer->index = static_cast<int32_t>(kept.size() - 1);
  }
  variant.constants = std::move(kept);
}

} // namespace headrace
