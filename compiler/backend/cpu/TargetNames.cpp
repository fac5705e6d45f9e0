// Finds the target that a name stands for. Of LLVM, this needs only its tables of CPUs.

#include "compiler/backend/cpu/Target.h"
#include "runtime/core/Error.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/TargetParser/AArch64TargetParser.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"
#include "llvm/TargetParser/X86TargetParser.h"

#include <fmt/ranges.h>
#include <unistd.h>

namespace headrace {
namespace {

using llvm::SmallVector;
using llvm::StringRef;

/// What LLVM knows of a CPU.
struct CpuModel {
  llvm::Triple::ArchType architecture;
  llvm::StringMap<bool> features;
};

llvm::Triple::ArchType archTypeOf(const InstructionSet &set) {
  return llvm::Triple(StringRef(set.architecture.triple)).getArch();
}

std::optional<CpuModel> cpuModelNamed(StringRef name) {
  if (std::optional<llvm::AArch64::CpuInfo> cpu = llvm::AArch64::parseCpu(name)) {
    CpuModel model{llvm::Triple::aarch64};
    std::vector<StringRef> features;
    llvm::AArch64::getExtensionFeatures(cpu->getImpliedExtensions(), features);
    for (StringRef feature : features)
      model.features[feature.ltrim('+')] = true;
    return model;
  }
  if (llvm::X86::parseArchX86(name, /*Only64Bit=*/true) == llvm::X86::CK_None)
    return std::nullopt;
  CpuModel model{llvm::Triple::x86_64};
  SmallVector<StringRef> features;
  llvm::X86::getFeaturesForCPU(name, features);
  for (StringRef feature : features) {
    model.features[feature] = true;
    llvm::X86::updateImpliedFeatures(feature, /*Enabled=*/true, model.features);
  }
  return model;
}

/// Each architecture has a row that needs no feature, so there is one.
Target bestTargetFor(const CpuModel &model) {
  return Target(*llvm::find_if(instructionSets(), [&](const InstructionSet &set) {
    return archTypeOf(set) == model.architecture &&
           llvm::all_of(set.features,
                        [&](StringRef feature) { return model.features.lookup(feature); });
  }));
}

Target hostTarget() {
  Target target(*llvm::find_if(
      instructionSets(), [](const InstructionSet &set) { return missingFeatures(set).empty(); }));
  target.cpu = llvm::sys::getHostCPUName();
  if (int64_t l2Bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); l2Bytes > 0)
    target.l2Bytes = l2Bytes;
  return target;
}

Target targetNamed(std::string_view name) {
  if (name == "native")
    return hostTarget();
  if (StringRef other = name; other.consume_back(":emulated")) {
    Target target = targetNamed(other), host = hostTarget();
    target.emitted = host.emitted;
    target.cpu = host.cpu;
    return target;
  }
  if (const InstructionSet *set = instructionSetNamed(name))
    return Target(*set);
  std::optional<CpuModel> model = cpuModelNamed(name);
  if (!model)
    fail(Fault::Input,
         "there is no CPU '{}'; expected native, {}, or a name such as x86-64, haswell, znver4 or "
         "neoverse-n1",
         name,
         fmt::join(llvm::map_to_vector(instructionSets(),
                                       [](const InstructionSet &set) { return set.name; }),
                   ", "));
  Target target = bestTargetFor(*model);
  target.cpu = name;
  return target;
}

llvm::Triple::ArchType archTypeOfTriple(std::string_view text) {
  llvm::Triple triple(llvm::Triple::normalize(text));
  auto isOfTriple = [&](const InstructionSet &set) { return archTypeOf(set) == triple.getArch(); };
  if (llvm::none_of(instructionSets(), isOfTriple) ||
      !llvm::is_contained({llvm::Triple::Linux, llvm::Triple::UnknownOS}, triple.getOS()) ||
      !llvm::is_contained({llvm::Triple::GNU, llvm::Triple::UnknownEnvironment},
                          triple.getEnvironment()))
    fail(Fault::Input, "the triple is '{}'; expected x86_64-linux-gnu or aarch64-linux-gnu", text);
  return triple.getArch();
}

} // namespace

Target Target::named(std::string_view name, std::string_view triple) {
  if (triple.empty())
    return targetNamed(name.empty() ? "native" : name);
  llvm::Triple::ArchType architecture = archTypeOfTriple(triple);
  Target target = name.empty() ? bestTargetFor({architecture}) : targetNamed(name);
  if (archTypeOf(*target.emitted) != architecture)
    fail(Fault::Input, "the CPU '{}' is not one of the triple '{}'", name, triple);
  return target;
}

} // namespace headrace
