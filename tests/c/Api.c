// Checks the C API, from C, on the example model: `c-api-headrace MODEL CHECK`.

#include <headrace/headrace.h>

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define EXPECT_OK(error) expectOk(error, __LINE__)
#define EXPECT_ERROR(error, kind, word) expectError(error, kind, word, __LINE__)

static void expect(bool holds, const char *what, int line) {
  if (holds)
    return;
  fprintf(stderr, "%s:%d: %s\n", __FILE__, line, what);
  exit(1);
}

static void expectOk(hr_error *error, int line) {
  expect(!error, error ? hr_error_get_message(error) : "", line);
}

static void expectError(hr_error *error, hr_error_kind kind, const char *word, int line) {
  expect(error != NULL, "expected an error", line);
  const char *message = hr_error_get_message(error);
  expect(hr_error_get_kind(error) == kind && strstr(message, word), message, line);
  hr_error_free(error);
}

static hr_model *model;
static hr_call *call;

/// Point i lies on arm i.
static const float points[3][2] = {{0.11f, 0.1f}, {-0.14f, 0.04f}, {0.03f, -0.15f}};

static void bindPoints(int first, int count) {
  const int64_t shape[] = {count, 2};
  EXPECT_OK(hr_call_set_input(call, "points", &(hr_tensor){HR_FLOAT32, 2, shape, points[first]}));
}

static bool classifies(const float *probabilities, int first, int count) {
  for (int i = 0; i < count; ++i)
    if (!(probabilities[3 * i + first + i] > 0.99f))
      return false;
  return true;
}

static void expectOutput(int first, int count) {
  hr_tensor output;
  EXPECT_OK(hr_call_get_output(call, "probabilities", &output));
  EXPECT(output.dtype == HR_FLOAT32 && output.rank == 2);
  EXPECT(output.shape[0] == count && output.shape[1] == 3);
  EXPECT(classifies(output.data, first, count));
}

static void expectRun(int first, int count) {
  bindPoints(first, count);
  EXPECT_OK(hr_call_run(call));
  expectOutput(first, count);
}

static void describesTheSignature(void) {
  EXPECT(hr_model_signature_count(model) == 1);
  EXPECT(strcmp(hr_model_signature_name(model, 0), "serving_default") == 0);
  EXPECT(strcmp(hr_call_signature_name(call), "serving_default") == 0);
  EXPECT(hr_call_input_count(call) == 1 && hr_call_output_count(call) == 1);
  const hr_tensor_spec *input = hr_call_input_spec(call, 0);
  EXPECT(strcmp(input->name, "points") == 0 && input->dtype == HR_FLOAT32);
  EXPECT(input->rank == 2 && input->shape[0] == -1 && input->shape[1] == 2);
  EXPECT(strcmp(hr_call_output_spec(call, 0)->name, "probabilities") == 0);
}

static void oneCallServesManyShapes(void) {
  expectRun(0, 3);
  expectRun(2, 1);
  expectRun(0, 0);
  expectRun(1, 2);
}

static void writesToTheCallersMemory(void) {
  float memory[10] = {[9] = -1};
  EXPECT_OK(hr_call_set_output(call, "probabilities", memory, 9 * sizeof(float)));
  bindPoints(0, 3);
  EXPECT_OK(hr_call_run(call));
  EXPECT(classifies(memory, 0, 3) && memory[9] == -1);

  EXPECT_OK(hr_call_set_output(call, "probabilities", NULL, 0));
  expectRun(1, 2);
  EXPECT(classifies(memory, 0, 3));
}

static void refusesTooLittleMemory(void) {
  float memory[9] = {[8] = -1};
  EXPECT_OK(hr_call_set_output(call, "probabilities", memory, 8 * sizeof(float)));
  bindPoints(0, 3);
  EXPECT_ERROR(hr_call_run(call), HR_ERROR_INPUT, "probabilities");
  EXPECT(memory[8] == -1);
}

static void takenOutputOutlivesTheCall(void) {
  expectRun(0, 3);
  hr_tensor output;
  hr_buffer *buffer;
  EXPECT_OK(hr_call_take_output(call, "probabilities", &output, &buffer));
  expectRun(1, 2);
  hr_call_free(call);
  call = NULL;
  EXPECT(classifies(output.data, 0, 3));
  hr_buffer_free(buffer);
}

static void callOutlivesItsModel(void) {
  hr_model_free(model);
  model = NULL;
  expectRun(0, 3);
}

static void convertsDoubles(void) {
  const double wide[] = {points[1][0], points[1][1]};
  EXPECT_OK(
      hr_call_set_input(call, "points", &(hr_tensor){HR_FLOAT64, 2, (int64_t[]){1, 2}, wide}));
  EXPECT_OK(hr_call_run(call));
  expectOutput(1, 1);
}

static void survivesBadInputs(void) {
  const hr_tensor good = {HR_FLOAT32, 2, (int64_t[]){3, 2}, points};
  const hr_tensor wrongType = {HR_INT16, 2, good.shape, points};
  const hr_tensor wrongRank = {HR_FLOAT32, 1, good.shape, points};
  const hr_tensor wrongSize = {HR_FLOAT32, 2, (int64_t[]){1, 5}, points};
  EXPECT_ERROR(hr_call_run(call), HR_ERROR_INPUT, "points");
  EXPECT_ERROR(hr_call_set_input(call, "dots", &good), HR_ERROR_INPUT, "dots");
  EXPECT_ERROR(hr_call_set_input(call, "points", &wrongType), HR_ERROR_INPUT, "int16");
  EXPECT_ERROR(hr_call_set_input(call, "points", &wrongRank), HR_ERROR_INPUT, "points");
  EXPECT_ERROR(hr_call_set_input(call, "points", &wrongSize), HR_ERROR_INPUT, "5");
  expectRun(0, 3);

  hr_tensor output;
  EXPECT_ERROR(hr_call_get_output(call, "odds", &output), HR_ERROR_INPUT, "odds");
  hr_call_clear_inputs(call);
  EXPECT_ERROR(hr_call_run(call), HR_ERROR_INPUT, "points");
}

static void reportsUnknownNames(void) {
  hr_model *missing;
  EXPECT_ERROR(hr_model_load("no-such-model", NULL, &missing), HR_ERROR_MODEL, "no-such-model");
  hr_call *unknown;
  EXPECT_ERROR(hr_call_create(model, "predict", &unknown), HR_ERROR_INPUT, "serving_default");
  hr_options *options = hr_options_create();
  EXPECT_ERROR(hr_options_set(options, "colour", "red"), HR_ERROR_INPUT, "colour");
  hr_options_free(options);
}

#define CHECK(function) {#function, function}
static const struct {
  const char *name;
  void (*run)(void);
} checks[] = {
    CHECK(describesTheSignature),
    CHECK(oneCallServesManyShapes),
    CHECK(writesToTheCallersMemory),
    CHECK(refusesTooLittleMemory),
    CHECK(takenOutputOutlivesTheCall),
    CHECK(callOutlivesItsModel),
    CHECK(convertsDoubles),
    CHECK(survivesBadInputs),
    CHECK(reportsUnknownNames),
};

int main(int argc, char **argv) {
  for (size_t i = 0; argc == 3 && i < sizeof checks / sizeof *checks; ++i) {
    if (strcmp(argv[2], checks[i].name) != 0)
      continue;
    EXPECT_OK(hr_model_load(argv[1], NULL, &model));
    EXPECT_OK(hr_call_create(model, NULL, &call));
    checks[i].run();
    hr_call_free(call);
    hr_model_free(model);
    puts("ok");
    return 0;
  }
  fprintf(stderr, "usage: %s MODEL CHECK\n", argv[0]);
  return 2;
}
