// Runs a compiled model with libheadrace-runtime, which holds no compiler.
//
//   build/bin/headrace compile examples/spiral/model --output spiral.hrx
//   build/bin/classify-c spiral.hrx

#include <headrace/headrace.h>

#include <stdio.h>
#include <stdlib.h>

enum { Points = 3, Arms = 3 };

static void check(hr_error *error) {
  if (!error)
    return;
  fprintf(stderr, "error: %s\n", hr_error_get_message(error));
  hr_error_free(error);
  exit(1);
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: %s spiral.hrx\n", argv[0]);
    return 2;
  }
  hr_model *model;
  check(hr_model_load(argv[1], NULL, &model));
  hr_call *call;
  check(hr_call_create(model, NULL, &call));

  const float points[Points][2] = {{0.11f, 0.1f}, {-0.14f, 0.04f}, {0.03f, -0.15f}};
  const int64_t shape[] = {Points, 2};
  const hr_tensor input = {.dtype = HR_FLOAT32, .rank = 2, .shape = shape, .data = points};
  float probabilities[Points][Arms];
  check(hr_call_set_input(call, "points", &input));
  check(hr_call_set_output(call, "probabilities", probabilities, sizeof probabilities));
  check(hr_call_run(call));

  for (int point = 0; point < Points; ++point) {
    int best = 0;
    for (int arm = 1; arm < Arms; ++arm)
      if (probabilities[point][arm] > probabilities[point][best])
        best = arm;
    printf("point %d is on arm %d (%.4f)\n", point, best, probabilities[point][best]);
  }

  hr_call_free(call);
  hr_model_free(model);
  return 0;
}
