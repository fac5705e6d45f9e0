#pragma once

#include "compiler/Passes.h"
#include "compiler/dialect/Shapes.h"

namespace headrace {

/// The argument, constant or allocation that `buffer` is a view of.
inline Value rootOf(Value buffer) {
  while (auto view = buffer.getDefiningOp<hr::ViewOp>())
    buffer = view.getSource();
  return buffer;
}

/// The ops that read, write, return or free `root` or a view of it, in order.
inline SmallVector<Operation *> usersOf(Value root) {
  SmallVector<Operation *> users;
  for (SmallVector<Value> aliases = {root}; !aliases.empty();) {
    for (Operation *user : aliases.pop_back_val().getUsers()) {
      if (isa<hr::ViewOp>(user))
        aliases.push_back(user->getResult(0));
      else if (!llvm::is_contained(users, user))
        users.push_back(user);
    }
  }
  llvm::sort(users, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  return users;
}

/// If `buffer` is allocated here and freed with no use after `op`, the op that frees it.
inline memref::DeallocOp freedAfter(Value buffer, Operation *op) {
  if (!rootOf(buffer).getDefiningOp<memref::AllocOp>())
    return nullptr;
  SmallVector<Operation *> users = usersOf(rootOf(buffer));
  return users.size() >= 2 && users.end()[-2] == op ? dyn_cast<memref::DeallocOp>(users.back())
                                                    : nullptr;
}

/// The allocation of `buffer`, if `op` is the first to use it.
inline memref::AllocOp allocatedFor(Value buffer, Operation *op) {
  auto allocation = buffer.getDefiningOp<memref::AllocOp>();
  return allocation && usersOf(buffer).front() == op ? allocation : nullptr;
}

} // namespace headrace
