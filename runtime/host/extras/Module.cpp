#include "runtime/host/extras/Module.h"

const headrace::host::KernelFamily *hr_extra_kernels(headrace::MemoryMeter::Finder meters) {
  headrace::MemoryMeter::follow(meters);
  return headrace::host::linkedFamilies();
}
