#include "compiler/codegen/Target.h"

#include "compiler/dialect/Hr.h"
#include "runtime/core/Error.h"
#include "runtime/executor/KernelLibrary.h"

#include "llvm/TargetParser/AArch64TargetParser.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"
#include "llvm/TargetParser/X86TargetParser.h"

#include <unistd.h>

namespace headrace {
namespace {

using format::Isa;

constexpr StringLiteral cpuAttr = "hr.cpu", isaAttr = "hr.isa", l2Attr = "hr.l2_bytes";

/// The smallest that is common among the CPUs with `isa`.
int64_t usualL2Bytes(Isa isa) { return isa == Isa::Avx512 ? 1 << 20 : 512 << 10; }

Target hostTarget() {
  Isa isa = missingFeatures(Isa::Neon).empty()     ? Isa::Neon
            : missingFeatures(Isa::Avx512).empty() ? Isa::Avx512
            : missingFeatures(Isa::Avx2).empty()   ? Isa::Avx2
                                                   : Isa::Sse2;
  int64_t l2Bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
  return {isa, llvm::sys::getHostCPUName().str(), l2Bytes > 0 ? l2Bytes : usualL2Bytes(isa)};
}

Target targetNamed(std::string_view name) {
  if (name == "native")
    return hostTarget();
  if (name == "neon" || llvm::AArch64::parseCpu(name))
    return {Isa::Neon, std::string(name == "neon" ? "generic" : name), usualL2Bytes(Isa::Neon)};
  StringRef cpu = name == "avx2" ? "x86-64-v3" : name == "avx512" ? "x86-64-v4" : name;
  if (llvm::X86::parseArchX86(cpu, /*Only64Bit=*/true) == llvm::X86::CK_None)
    fail(Fault::Input,
         "there is no CPU '{}'; expected native, avx2, avx512, neon, or a name such as "
         "x86-64, haswell, znver4 or neoverse-n1",
         name);
  SmallVector<StringRef> features;
  llvm::X86::getFeaturesForCPU(cpu, features);
  Isa isa = llvm::is_contained(features, "avx512vl") ? Isa::Avx512
            : llvm::is_contained(features, "avx2")   ? Isa::Avx2
                                                     : Isa::Sse2;
  return {isa, cpu.str(), usualL2Bytes(isa)};
}

bool isArmTriple(std::string_view text) {
  llvm::Triple triple(llvm::Triple::normalize(text));
  if (!llvm::is_contained({llvm::Triple::x86_64, llvm::Triple::aarch64}, triple.getArch()) ||
      !llvm::is_contained({llvm::Triple::Linux, llvm::Triple::UnknownOS}, triple.getOS()) ||
      !llvm::is_contained({llvm::Triple::GNU, llvm::Triple::UnknownEnvironment},
                          triple.getEnvironment()))
    fail(Fault::Input, "the triple is '{}'; expected x86_64-linux-gnu or aarch64-linux-gnu", text);
  return triple.isAArch64();
}

} // namespace

Target Target::named(std::string_view name, std::string_view triple) {
  if (triple.empty())
    return targetNamed(name.empty() ? "native" : name);
  bool isArm = isArmTriple(triple);
  Target target = targetNamed(!name.empty() ? name : isArm ? "neon" : "x86-64");
  if (target.isArm() != isArm)
    fail(Fault::Input, "the CPU '{}' is not one of the triple '{}'", name, triple);
  return target;
}

Target Target::of(Operation *op) {
  while (op->getParentOp())
    op = op->getParentOp();
  Target target;
  if (auto cpu = op->getAttrOfType<StringAttr>(cpuAttr))
    target.cpu = cpu.str();
  for (Isa isa : format::EnumValuesIsa())
    if (op->getAttr(isaAttr) == StringAttr::get(op->getContext(), format::EnumNameIsa(isa)))
      target.isa = isa;
  auto l2Bytes = op->getAttrOfType<IntegerAttr>(l2Attr);
  target.l2Bytes = l2Bytes ? l2Bytes.getInt() : usualL2Bytes(target.isa);
  return target;
}

void Target::attachTo(Operation *module) const {
  mlir::Builder attributes(module->getContext());
  module->setAttr(cpuAttr, attributes.getStringAttr(cpu));
  module->setAttr(isaAttr, attributes.getStringAttr(format::EnumNameIsa(isa)));
  module->setAttr(l2Attr, attributes.getI64IntegerAttr(l2Bytes));
}

} // namespace headrace
