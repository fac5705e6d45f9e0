// A program as a user of version 0.1 wrote it: `compatible-program MODEL.hrx CHECKPOINT`. It must
// keep compiling and working as it is, so never change it; add another.

#include <headrace/headrace.h>

#include <stdio.h>
#include <stdlib.h>

static void check(hr_error *error) {
  if (!error)
    return;
  fprintf(stderr, "%d: %s\n", hr_error_get_kind(error), hr_error_get_message(error));
  hr_error_free(error);
  exit(1);
}

static void describe(hr_model *model) {
  for (size_t i = 0; i < hr_model_signature_count(model); ++i)
    printf("signature %s\n", hr_model_signature_name(model, i));
  for (size_t i = 0; i < hr_model_variable_count(model); ++i) {
    const hr_variable_spec *spec = hr_model_variable_spec(model, i);
    printf("variable %s %s %d %d\n", spec->tensor.name, hr_dtype_name(spec->tensor.dtype),
           spec->tensor.rank, spec->frozen);
  }
}

static void step(hr_model *model) {
  const hr_string words[] = {{"Pear", 4}, {"plum", 4}, {"FIG", 3}};
  const int64_t count = 3;
  const hr_tensor input = {HR_STRING, 1, &count, words};
  float sums[4];
  hr_call *call = NULL;
  check(hr_call_create(model, "step", &call));
  check(hr_call_set_timeout(call, 60));
  check(hr_call_set_input(call, hr_call_input_spec(call, 0)->name, &input));
  check(hr_call_set_output(call, "sums", sums, sizeof sums));
  check(hr_call_prepare(call));
  check(hr_call_run(call));

  hr_tensor ids;
  hr_buffer *buffer = NULL;
  check(hr_call_take_output(call, "ids", &ids, &buffer));
  hr_error *error = hr_call_get_output(call, "absent", &ids);
  printf("error %d\n", hr_error_get_kind(error));
  hr_error_free(error);
  hr_call_free(call);
  const int64_t *id = ids.data;
  printf("ids %ld %ld %ld sums %g %g %g %g\n", id[0], id[1], id[2], sums[0], sums[1], sums[2],
         sums[3]);
  hr_buffer_free(buffer);
}

int main(int argc, char **argv) {
  if (argc != 3)
    return 2;
  hr_options *options = hr_options_create();
  hr_model *model = NULL, *clone = NULL;
  check(hr_options_set(options, "threads", "2"));
  check(hr_options_set(options, "limit", "memory=100MB"));
  check(hr_model_load(argv[1], options, &model));
  hr_options_free(options);
  describe(model);
  check(hr_model_clone(model, &clone));
  step(model);
  check(hr_model_restore_checkpoint(clone, argv[2]));
  step(clone);

  const int64_t seven = 7;
  hr_tensor steps = {HR_INT64, 0, NULL, &seven};
  hr_buffer *buffer = NULL;
  check(hr_model_set_variable(model, "steps", &steps));
  step(model);
  check(hr_model_get_variable(model, "steps", &steps, &buffer));
  printf("steps %ld\n", *(const int64_t *)steps.data);
  hr_buffer_free(buffer);
  hr_model_free(clone);
  hr_model_free(model);
  return 0;
}
