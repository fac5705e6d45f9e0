#include "runtime/host/extras/Module.h"

const headrace::host::KernelFamily *hr_extra_kernels() { return headrace::host::linkedFamilies(); }
