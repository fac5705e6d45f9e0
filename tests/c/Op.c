// Adds the op "Repeat" from C, and runs a model that has it: `c-op-headrace MODEL [FILE.hrx]`.
// With a second argument it compiles the model to that file instead.

#include <headrace/headrace.h>

#include <stdio.h>
#include <stdlib.h>

static void check(hr_error *error) {
  if (!error)
    return;
  fprintf(stderr, "%s\n", hr_error_get_message(error));
  exit(1);
}

static hr_error *shapes(hr_op_context *context, void *user) {
  (void)user;
  return hr_op_set_output_shape(context, 0, 1, (const int64_t[]){-1});
}

/// Gives the input's elements `times` times over.
static hr_error *repeat(hr_op_context *context, void *runs) {
  ++*(int *)runs;
  hr_tensor attribute;
  hr_error *error = hr_op_get_attribute(context, "times", &attribute);
  if (error)
    return error;
  const int64_t times = *(const int64_t *)attribute.data;
  if (times < 0)
    return hr_error_create(HR_ERROR_RUN, "cannot repeat that often");

  const hr_tensor *input = hr_op_input(context, 0);
  const int64_t length = times * input->shape[0];
  void *output = NULL;
  error = hr_op_allocate_output(context, 0, 1, &length, &output);
  for (int64_t i = 0; !error && i < length; ++i)
    ((float *)output)[i] = ((const float *)input->data)[i % input->shape[0]];
  return error;
}

int main(int argc, char **argv) {
  static int runs = 0;
  check(hr_register_op(&(hr_op){.name = "Repeat",
                                .inputs = (const char *[]){"x: float", NULL},
                                .outputs = (const char *[]){"y: float", NULL},
                                .attributes = (const char *[]){"times: int = 2", NULL},
                                .shapes = shapes,
                                .run = repeat,
                                .user = &runs}));
  hr_model *model = NULL;
  check(hr_model_load(argv[1], NULL, &model));
  if (argc == 3) {
    check(hr_model_compile(model, NULL, 0, argv[2]));
    hr_model_free(model);
    return 0;
  }

  hr_call *call = NULL;
  check(hr_call_create(model, NULL, &call));
  const hr_tensor x = {HR_FLOAT32, 1, (const int64_t[]){3}, (const float[]){1, 2, 3}};
  check(hr_call_set_input(call, "x", &x));
  check(hr_call_run(call));
  hr_tensor y;
  check(hr_call_get_output(call, hr_call_output_spec(call, 0)->name, &y));
  for (int64_t i = 0; i < y.shape[0]; ++i)
    printf("%g ", ((const float *)y.data)[i]);
  printf("in %d run\n", runs);
  hr_call_free(call);
  hr_model_free(model);
  return 0;
}
