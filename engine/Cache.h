#pragma once

#include "compiler/driver/Compiler.h"
#include "runtime/model/CacheFolder.h"

namespace headrace {

/// Compiled variants on disk. An entry is small, because it says how to derive its constants from
/// the model's weights and does not hold them. If anything goes wrong with the cache, the model is
/// simply compiled.
class Cache {
public:
  Cache(const ModelFiles &model, const Options &options);

  /// Its variant is null if there is no readable entry for `job`.
  Compiled load(const Job &job) const;
  void store(const Job &job, const Compiled &compiled) const;

  /// For what is worked out once for a model, such as its signatures or its calibration. `key` has
  /// all else that it depends on.
  std::optional<std::string> loadText(std::string_view key) const;
  void storeText(std::string_view key, std::string_view text) const;

private:
  /// A variant does not say whether it speculated, so its key does.
  std::string keyOf(const Job &job, bool speculated) const;

  CacheFolder folder;
  bool isOn;
  /// The start of every key: the library's build, the model, its limits and its user-defined ops.
  std::string modelKey;
};

} // namespace headrace
