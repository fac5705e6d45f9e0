#pragma once

#include "runtime/program/ProgramFile.h"

#include <functional>
#include <mutex>
#include <set>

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

  /// A store in which some weights have other values. It shares what is not derived from them.
  std::unique_ptr<ConstantStore> with(std::map<std::string, Tensor> weights);

  /// The value of a constant that is not a recipe.
  Tensor read(const format::ConstantT &constant) const;

private:
  struct Loaded {
    Tensor value;
    std::set<std::string> sources; ///< The weights that it is derived from.
  };

  Loaded valueOf(const format::VariantT &variant, int32_t index) const;

  WeightReader readWeight;
  std::map<std::string, Tensor> replaced;
  std::string_view segments;
  std::shared_ptr<const MappedFile> mapping;

  std::mutex mutex;
  std::map<std::string, std::shared_ptr<const Loaded>> loaded;
};

} // namespace headrace
