#include "Inputs.h"
#include "Progress.h"
#include "TensorText.h"
#include "npy/Text.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

namespace headrace::cli {
namespace {

/// The file for this rank's outputs, if it writes any. With `local-io` each rank has outputs of its
/// own, so one that was given the same name as an earlier rank puts its number in it: "out.2.npz".
std::optional<std::string> outputFileOf(const Flags &flags, const Model &model) {
  const size_t rank = model.rank().index;
  std::filesystem::path path = forRank(flags.output.value_or(""), model);
  if (!model.hasLocalIo())
    return flags.output && (rank == 0 || path != *flags.output) ? std::optional(path.string())
                                                                : std::nullopt;
  // A name with a number in it could in turn be another rank's.
  for (bool hasClash = true; hasClash;) {
    const size_t own = path.empty() ? rank : hash_value(weakly_canonical(absolute(path)));
    std::vector<size_t> all = model.gather(own);
    if (std::count(all.begin(), all.begin() + rank, own) > 0)
      path.replace_extension(fmt::format("{}{}", rank, path.extension().string()));
    std::ranges::sort(all);
    hasClash = std::ranges::adjacent_find(all) != all.end();
  }
  return flags.output ? std::optional(path.string()) : std::nullopt;
}

} // namespace

void run(const Flags &flags) {
  Model model = loadModel(flags);
  const Model::Rank rank = model.rank();
  const std::optional<std::string> file = outputFileOf(flags, model);
  Inputs inputs(flags, model, Inputs::ShapeMeans::RandomValues);
  Call call = inputs.bindToCall(model);
  withProgress("running", [&] {
    for (size_t i = 0; i < flags.calls.value_or(1); ++i)
      call.run();
  });
  if (flags.savedCheckpoint)
    model.saveCheckpoint(*flags.savedCheckpoint);
  const bool hasOwnOutputs = rank.count > 1 && model.hasLocalIo();
  if (rank.index != 0 && !file && !hasOwnOutputs)
    return;

  std::vector<NamedView> outputs;
  for (const hr_tensor_spec &spec : call.outputs())
    outputs.push_back({spec.name, call.output(spec.name)});
  if (file) {
    TensorFile::write(*file, outputs);
    return;
  }
  for (const auto &[name, view] : outputs)
    fmt::print("{}{}: {}\n{}\n", printable(name),
               hasOwnOutputs ? fmt::format(" on rank {}", rank.index) : "", formatType(view),
               formatTensor(view));
}

} // namespace headrace::cli
