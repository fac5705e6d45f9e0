// A model from a .hrx file, which has all the variants that it will ever have.

#include "runtime/checkpoint/ModelFolder.h"
#include "runtime/core/Error.h"
#include "runtime/host/UserOp.h"
#include "runtime/model/StoredState.h"
#include "runtime/program/Blocks.h"
#include "runtime/program/DeviceActions.h"
#include "runtime/program/InstructionSets.h"

#include <algorithm>

namespace headrace {
namespace {

ModelInfo infoOf(const format::ProgramT &program) {
  ModelInfo info{"hrx"};
  for (const auto &signature : program.signatures)
    info.signatures.push_back(fromFormat(*signature));
  for (const auto &variable : program.variables)
    info.variables.push_back(fromFormat(*variable));
  for (const auto &op : program.ops)
    info.ops[op->op] = op->count;
  for (const auto &signature : program.signatures)
    if (info.meshes.empty() && !signature->variants.empty())
      info.meshes = meshesOf(*signature->variants.front());
  return info;
}

void checkMeshOptions(const ModelInfo &info, const Options &options) {
  if (!options.layouts.empty() || options.autoLayout)
    fail(Fault::Input, "a .hrx file has its layouts compiled in; give them to `headrace compile`");
  if (!options.mesh.empty() &&
      (info.meshes.size() != 1 || info.meshes[0].axes != Mesh::parse(options.mesh).axes))
    fail(Fault::Input, "the .hrx file was compiled {}; compile the model again for the mesh '{}'",
         info.meshes.empty() ? "without a mesh" : "for another mesh", options.mesh);
}

void checkPrecisionOptions(const Options &options) {
  if (options.precision != Precision::Float32 || options.maxError ||
      !options.calibrationFiles.empty() || !options.calibrationSamples.empty())
    fail(Fault::Input, "a .hrx file has its precision compiled in; give the options 'precision', "
                       "'calibration' and 'max-error' to `headrace compile`");
}

/// The option `device` may swap the file's PJRT plugin for another, but not for the CPU or back.
void applyDeviceOption(format::ProgramT &program, const Options &options) {
  if (!options.isDeviceChosen)
    return;
  bool isForDevice = false;
  for (const auto &signature : program.signatures)
    for (const auto &variant : signature->variants) {
      isForDevice |= dependsOnDevice(*variant);
      variant->plugin = options.plugin;
    }
  if (isForDevice != options.usesDevice())
    fail(Fault::Input, "the .hrx file was compiled for {}; compile the model again for this device",
         isForDevice ? "a PJRT device" : "the CPU");
}

/// It has no initializer, since the file holds the state as the initializer left it.
class StoredCode : public Code {
public:
  StoredCode(const ProgramFile &file, ModelInfo about, SavedState saved, const Options &options)
      : Code(std::move(about), std::move(saved), options), misfits(info().signatures.size()) {
    for (size_t signature = 0; signature < misfits.size(); ++signature) {
      Misfit &misfit = misfits[signature];
      for (auto &variant : file.program->signatures[signature]->variants) {
        isLocal |= variant->local_io;
        if (std::string missing = missingFeatures(*variant); !missing.empty()) {
          misfit.cpu = fmt::format("it is for {}, and this CPU lacks {}", variant->cpu, missing);
          continue;
        }
        misfit.mostGeneral = variant.get();
        addVariant(signature, std::move(variant));
      }
    }
    if (options.localIo && !isLocal)
      fail(Fault::Input, "the .hrx file takes whole inputs; give --local-io to `headrace compile`");
  }

  bool hasLocalIo() const override { return isLocal; }

  Layout inputLayout(size_t signature, size_t input, size_t rank) override {
    for (const std::shared_ptr<HeldVariant> &held : variants().all())
      if (held->signature == signature)
        if (const format::InputPatternT &pattern = *held->variant->inputs[input];
            !pattern.absent && pattern.shape.size() == rank)
          return layoutOf(pattern.layout.get());
    return {};
  }

  std::string findProblem(size_t signature) override {
    const Misfit &misfit = misfits[signature];
    if (!misfit.mostGeneral)
      return "the compiled code cannot run here: " + misfit.cpu;
    for (const auto &instruction : misfit.mostGeneral->instructions) {
      const format::HostT *op = instruction->action.AsHost();
      if (!op || !op->kernel.starts_with(host::userKernelPrefix))
        continue;
      if (std::string name = op->kernel.substr(host::userKernelPrefix.size());
          !host::findUserOp(name))
        return fmt::format("it needs the op '{}', which is not registered", name);
    }
    return "";
  }

private:
  /// What is needed to say why no variant of a signature fits.
  struct Misfit {
    const format::VariantT *mostGeneral = nullptr;
    std::string cpu;
  };

  void refuse(const Request &request) override {
    const Misfit &misfit = misfits[request.signature];
    if (!misfit.mostGeneral)
      fail(Fault::Unsupported, "the compiled code cannot run here: {}", misfit.cpu);
    const Signature &signature = info().signatures[request.signature];
    for (size_t i = 0; i < request.inputs.size(); ++i) {
      const format::InputPatternT &pattern = *misfit.mostGeneral->inputs[i];
      const Input &input = request.inputs[i];
      const std::string &name = signature.inputs[i].name;
      if (matches(pattern, input))
        continue;
      if (pattern.absent || input.known == Input::Known::Nothing)
        fail(Fault::Input, "the file was compiled {} the input '{}'",
             pattern.absent ? "without" : "to need", name);
      if (pattern.specialized && pattern.shape == input.tensor.shape)
        fail(Fault::Input, "input '{}' does not have the value that the file was compiled for",
             name);
      fail(Fault::Input, "input '{}' has shape {}, but the file was compiled for {}", name,
           describe(input.tensor.shape), describe(pattern.shape));
    }
    fail(Fault::Input, "the file has no code for these sizes; compile it with these inputs: {}",
         whyGuarded(*misfit.mostGeneral, request.inputs));
  }

  std::vector<Misfit> misfits;
  bool isLocal = false;
};

} // namespace

std::shared_ptr<Model> openProgram(const std::filesystem::path &path, const Options &options) {
  HeldFile::Access access = options.mapFiles ? HeldFile::Access::Map : HeldFile::Access::Read;
  ProgramFile file = readProgramFile(path, access);
  ModelInfo info = infoOf(*file.program);
  checkMeshOptions(info, options);
  checkPrecisionOptions(options);
  applyDeviceOption(*file.program, options);
  auto folder = std::make_shared<ModelFolder>(path, access);
  SavedState saved = loadState(file, info, *folder);
  saved.file = absolute(path);
  saved.folder = folder;
  saved.fingerprint = file.fingerprint;
  return std::make_shared<Model>(
      std::make_shared<StoredCode>(file, std::move(info), std::move(saved), options),
      std::make_shared<Weights>(std::make_unique<ConstantStore>(file)));
}

} // namespace headrace
