#pragma once

#include "Interpreter.h"

namespace headrace::python {

/// While this lives on the main thread, Ctrl-C cancels `call`. Python itself would not act on the
/// signal until the call is over. Make it while holding the GIL.
class Interruptible {
public:
  explicit Interruptible(const Call &call);
  Interruptible(const Interruptible &) = delete;
  Interruptible &operator=(const Interruptible &) = delete;
  ~Interruptible();

private:
  hr_call *outer = nullptr; ///< A Python op's kernel may make calls of its own.
  bool isWatched = false;
};

} // namespace headrace::python
