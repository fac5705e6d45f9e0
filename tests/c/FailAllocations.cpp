// Fails each allocation in turn, of loading a model, calling it and cloning it:
// `fail-allocations MODEL.hrx`. Each failure must be an error after which the same step succeeds.
// The model is that of Stress.cpp.

#include <headrace/headrace.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <malloc.h>
#include <new>

namespace {

/// The allocation that brings this to zero fails.
std::atomic<long> countdown = -1;

bool failsNow() { return --countdown == 0; }

} // namespace

#pragma GCC visibility push(default)
void *operator new(size_t size) {
  if (void *memory = failsNow() ? nullptr : std::malloc(size))
    return memory;
  throw std::bad_alloc();
}
void operator delete(void *memory) noexcept { std::free(memory); }
void operator delete(void *memory, size_t) noexcept { std::free(memory); }
// NOLINTNEXTLINE(readability-identifier-naming): this is libc's name.
extern "C" int posix_memalign(void **memory, size_t unit, size_t size) noexcept {
  return (*memory = failsNow() ? nullptr : memalign(unit, size)) ? 0 : ENOMEM;
}
#pragma GCC visibility pop

namespace {

long errors = 0;

void require(bool holds, const char *what) {
  if (holds)
    return;
  std::fprintf(stderr, "%s\n", what);
  std::exit(1);
}

template <typename Step>
void persist(Step step) {
  hr_error *error = step();
  if (!error)
    return;
  require(hr_error_get_kind(error) == HR_ERROR_SYSTEM, hr_error_get_message(error));
  hr_error_free(error);
  ++errors;
  error = step();
  require(!error, error ? hr_error_get_message(error) : "");
}

/// Adds up both outputs for a few ids.
double scoreOf(hr_model *model) {
  constexpr std::array<int32_t, 5> ids = {4, 7, 0, 49, 12};
  constexpr int64_t count = ids.size();
  const hr_tensor input{HR_INT32, 1, &count, ids.data()};
  hr_call *call = nullptr;
  hr_tensor scores{}, even{};
  persist([&] { return hr_call_create(model, "score", &call); });
  persist([&] { return hr_call_set_input(call, "ids", &input); });
  persist([&] { return hr_call_run(call); });
  persist([&] { return hr_call_get_output(call, "scores", &scores); });
  persist([&] { return hr_call_get_output(call, "even", &even); });
  double sum = 0;
  for (int64_t i = 0; i < scores.shape[0] * scores.shape[1]; ++i)
    sum += static_cast<const float *>(scores.data)[i];
  for (int64_t i = 0; i < even.shape[0]; ++i)
    sum += static_cast<double>(static_cast<const int64_t *>(even.data)[i]);
  hr_call_free(call);
  return sum;
}

double session(const char *path) {
  hr_model *model = nullptr, *clone = nullptr;
  persist([&] { return hr_model_load(path, nullptr, &model); });
  double sum = scoreOf(model);
  persist([&] { return hr_model_clone(model, &clone); });
  hr_model_free(model);
  sum += scoreOf(clone);
  hr_model_free(clone);
  return sum;
}

} // namespace

int main(int, char **argv) {
  const double right = session(argv[1]);
  long failing = 0;
  do {
    countdown = ++failing;
    require(session(argv[1]) == right, "the answer is wrong");
  } while (countdown <= 0);
  std::printf("%ld allocations, %ld errors\n", failing - 1, errors);
  return 0;
}
