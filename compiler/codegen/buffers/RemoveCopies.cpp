#include "compiler/codegen/buffers/Buffers.h"

namespace headrace {

#define GEN_PASS_DEF_REMOVECOPIES
#include "Passes.h.inc"

namespace {

struct RemoveCopies : HeadracePass<impl::RemoveCopiesBase<RemoveCopies>> {
  void transform() override {
    for (memref::CopyOp copy : llvm::to_vector(getOperation().getOps<memref::CopyOp>())) {
      Value source = copy.getSource(), target = copy.getTarget();
      memref::AllocOp allocation = allocatedFor(target, copy);
      memref::DeallocOp death = freedAfter(source, copy);
      auto isEarlier = [&](Operation *user) { return user->isBeforeInBlock(copy); };
      if (!allocation || !death || source.getType() != target.getType() ||
          llvm::any_of(target.getUsers(), isEarlier))
        continue;
      copy.erase();
      death.erase();
      target.replaceAllUsesWith(source);
      allocation.erase();
    }
  }
};

} // namespace
} // namespace headrace
