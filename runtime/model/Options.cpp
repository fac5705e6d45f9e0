#include "runtime/model/Options.h"

#include "runtime/core/Error.h"

#include <charconv>
#include <filesystem>
#include <sstream>

namespace headrace {
namespace {

unsigned parseCount(std::string_view name, std::string_view value, unsigned most) {
  unsigned count = 0;
  const char *last = std::to_address(value.end());
  auto [end, error] = std::from_chars(std::to_address(value.begin()), last, count);
  if (error != std::errc() || end != last || count < 1 || count > most)
    fail(Fault::Input, "the option '{}' is '{}'; expected a number from 1 to {}", name, value,
         most);
  return count;
}

void appendItems(std::vector<std::string> &list, std::string_view value) {
  std::istringstream items{std::string(value)};
  for (std::string item; std::getline(items, item, ',');)
    list.push_back(item);
}

} // namespace

void Options::set(std::string_view name, std::string_view value) {
  if (name == "threads")
    threads = parseCount(name, value, 1024);
  else if (name == "tags")
    appendItems(tags, value);
  else if (name == "fetch")
    fetch.emplace_back(value);
  else if (name == "init")
    init.emplace_back(value);
  else if (name == "mutable")
    mutablePatterns.emplace_back(value);
  else if (name == "checkpoint-dir")
    checkpointDir = value.empty() ? "" : std::filesystem::absolute(value).string();
  else if (name == "cpu")
    cpus.emplace_back(value);
  else if (name == "oplist")
    appendItems(oplist, value);
  else if (name == "min-cluster-size")
    minClusterSize = parseCount(name, value, INT32_MAX);
  else if (name == "cache-dir")
    cacheDir = value;
  else if (name == "dump-ir")
    dumpIr = value;
  else
    fail(Fault::Input,
         "there is no option '{}'; there are threads, tags, fetch, init, mutable, checkpoint-dir, "
         "cpu, oplist, min-cluster-size, cache-dir and dump-ir",
         name);
}

} // namespace headrace
