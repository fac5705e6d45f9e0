#pragma once

#include "runtime/program/ProgramFile.h"

#include <functional>
#include <mutex>

namespace headrace {

class ThreadPool;

/// Gives a weight of the source model by name. Called from several threads at once.
using WeightReader = std::function<Tensor(const std::string &name)>;

/// A model's constants. Each is read or derived once, and shared by the variants that use it.
class ConstantStore {
public:
  explicit ConstantStore(WeightReader readWeight) : readWeight(std::move(readWeight)) {}
  explicit ConstantStore(const ProgramFile &file)
      : segments(file.segments), mapping(file.mapping) {}

  /// The values of the constants that the variant's buffers refer to. Those that only feed
  /// recipes are dropped after use, and left empty here.
  std::vector<Tensor> load(const format::VariantT &variant, ThreadPool &pool);

  /// Replaces the variant's weights and recipes by their values, so that it needs no source model.
  void store(format::VariantT &variant, SegmentWriter &writer, ThreadPool &pool);

private:
  Tensor valueOf(const format::VariantT &variant, int32_t index);
  Tensor read(const format::ConstantT &constant);

  WeightReader readWeight;
  std::string_view segments;
  std::shared_ptr<const MappedFile> mapping;

  std::mutex mutex;
  std::map<std::string, Tensor> loaded;
};

} // namespace headrace
