/// The passes, which Passes.td describes, and what they have in common.
#pragma once

#include "compiler/Precompiled.h"
#include "compiler/dialect/Editing.h"
#include "runtime/core/Error.h"

namespace headrace {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Passes.h.inc"

/// Every dialect that a pass or its input may use.
void registerDialects(DialectRegistry &registry);

/// Reports the exception that is being handled as a diagnostic, which keeps its `Fault`.
void reportException(Location location);
Fault faultOf(Diagnostic &diagnostic);

/// The base of each pass. An `Error` from `transform` fails the pass without unwinding into MLIR,
/// so nothing may be thrown from a callback that MLIR calls.
template <typename Base>
class HeadracePass : public Base {
public:
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    registerDialects(registry);
  }

  void runOnOperation() final {
    try {
      transform();
    } catch (...) {
      reportException(this->getOperation().getLoc());
      this->signalPassFailure();
    }
  }

protected:
  virtual void transform() = 0;
};

/// Runs `work`, and names the op's node in an error from it.
template <typename Work>
decltype(auto) atNode(Operation *op, Work &&work) {
  return withContext(std::forward<Work>(work), "node '{}' ({})",
                     std::string_view(tf::nodeOf(op->getLoc())),
                     std::string_view(tf::originOf(op->getLoc())));
}

} // namespace headrace
