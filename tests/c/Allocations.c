// Counts what a model's first call allocates, and then what its warm calls do, on any thread.
// Inputs are zeros, in which an unknown size is 8.

#include <headrace/headrace.h>

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_long allocations;

// NOLINTBEGIN: these are libc's names.
#pragma GCC visibility push(default)
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t),
    *__libc_memalign(size_t, size_t);

void *malloc(size_t size) { return ++allocations, __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return ++allocations, __libc_calloc(count, size); }
void *realloc(void *old, size_t size) { return ++allocations, __libc_realloc(old, size); }
void *aligned_alloc(size_t unit, size_t size) { return ++allocations, __libc_memalign(unit, size); }
int posix_memalign(void **memory, size_t unit, size_t size) {
  return (*memory = aligned_alloc(unit, size)) ? 0 : ENOMEM;
}
void *mmap(void *where, size_t size, int access, int flags, int file, off_t offset) {
  return ++allocations, (void *)syscall(SYS_mmap, where, size, access, flags, file, offset);
}
#pragma GCC visibility pop
// NOLINTEND

enum { MostRank = 8, MostTensors = 16, TensorBytes = 4 << 20, WarmCalls = 50 };

static void check(hr_error *error) {
  if (!error)
    return;
  fprintf(stderr, "%s\n", hr_error_get_message(error));
  exit(1);
}

/// Binds everything again for each call, as a server would.
static long allocationsOf(hr_call *call, int calls) {
  static _Alignas(64) char zeros[TensorBytes], outputs[MostTensors][TensorBytes];
  const long before = allocations;
  while (calls-- > 0) {
    for (size_t index = 0; index < hr_call_input_count(call); ++index) {
      const hr_tensor_spec *spec = hr_call_input_spec(call, index);
      int64_t shape[MostRank];
      for (int axis = 0; axis < spec->rank; ++axis)
        shape[axis] = spec->shape[axis] < 0 ? 8 : spec->shape[axis];
      check(
          hr_call_set_input(call, spec->name, &(hr_tensor){spec->dtype, spec->rank, shape, zeros}));
    }
    for (size_t index = 0; index < hr_call_output_count(call); ++index)
      check(hr_call_set_output(call, hr_call_output_spec(call, index)->name, outputs[index],
                               TensorBytes));
    check(hr_call_run(call));
  }
  return allocations - before;
}

int main(int argc, char **argv) {
  hr_model *model = NULL;
  hr_call *call = NULL;
  check(hr_model_load(argc > 1 ? argv[1] : "", NULL, &model));
  check(hr_call_create(model, NULL, &call));
  printf("%ld ", allocationsOf(call, 2));
  printf("%ld\n", allocationsOf(call, WarmCalls));
  hr_call_free(call);
  hr_model_free(model);
  return 0;
}
