#include "runtime/device/Plugin.h"

#include "runtime/core/Error.h"

namespace headrace::device {

Plugin &Plugin::load(const std::string &path) {
  static std::mutex mutex;
  static auto &loaded = *new std::map<std::string, std::unique_ptr<Plugin>>;
  std::lock_guard lock(mutex);
  std::unique_ptr<Plugin> &plugin = loaded[path];
  if (!plugin)
    plugin = withContext([&] { return openPjrtPlugin(path); }, "the PJRT plugin '{}'", path);
  return *plugin;
}

std::shared_ptr<Array> Plugin::keep(const Tensor &weight, int64_t device) {
  std::lock_guard lock(weightsMutex);
  std::weak_ptr<Array> &entry = weights[{weight.data, weight.dtype, weight.shape, device}];
  std::shared_ptr<Array> array = entry.lock();
  if (!array)
    entry = array = send(weight, device);
  return array;
}

std::shared_ptr<const Module> Plugin::moduleOf(const std::shared_ptr<const std::string> &text) {
  std::scoped_lock lock(modulesMutex);
  {
    std::lock_guard tidying(weightsMutex);
    std::erase_if(weights, [](const auto &entry) { return entry.second.expired(); });
  }
  std::erase_if(modules, [](const auto &entry) { return entry.second.text.expired(); });
  Compiled &entry = modules[text.get()];
  if (!entry.module)
    entry = {text, compile(*text)};
  return entry.module;
}

} // namespace headrace::device
