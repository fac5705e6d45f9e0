#pragma once

#include "runtime/program/Program.h"

namespace mlir {
class Operation;
} // namespace mlir

namespace headrace {

/// The CPU that code is made for. Schedules depend on nothing else but shapes.
struct Target {
  format::Isa isa = format::Isa::Avx2;
  /// LLVM's name. It only tunes the code, which uses no more than `isa`.
  std::string cpu = "x86-64-v3";
  int64_t l2Bytes = 512 << 10;

  /// "native", "avx2", "avx512", "neon", or any x86-64 or AArch64 CPU that LLVM knows. A `triple`
  /// says which architecture is meant, and its baseline is the CPU of an empty `name`.
  static Target named(std::string_view name, std::string_view triple = {});

  /// The target of the module that holds `op`; AVX2 if it names none.
  static Target of(mlir::Operation *op);
  void attachTo(mlir::Operation *module) const;

  bool isArm() const { return isa == format::Isa::Neon; }
  bool hasFma() const { return isa != format::Isa::Sse2; }
  int64_t vectorBytes() const { return isArm() ? 16 : int64_t{16} << static_cast<int>(isa); }
  int64_t lanes(int64_t elementBytes) const { return vectorBytes() / elementBytes; }
  int64_t vectorRegisters() const { return isa == format::Isa::Avx512 || isArm() ? 32 : 16; }
};

} // namespace headrace
