// The C API's errors, options, models, calls and reports.

#include "runtime/api/Handles.h"
#include "runtime/api/Reports.h"
#include "runtime/core/Machine.h"
#include "runtime/core/Spelling.h"
#include "runtime/model/CacheFolder.h"
#include "runtime/model/Code.h"

#include <algorithm>
#include <cmath>
#include <cstring>

using namespace headrace;

struct hr_options {
  Options options;
};

struct hr_cancellation {
  std::atomic<bool> isCancelled = false;
};

struct hr_call {
  Call call;
  std::vector<hr_tensor_spec> inputs, outputs;
  std::vector<std::vector<hr_string>> outputStrings;
  std::vector<bool> taken;
};

namespace {

std::vector<hr_tensor_spec> viewsOf(const std::vector<TensorSpec> &specs) {
  std::vector<hr_tensor_spec> views;
  views.reserve(specs.size());
  for (const TensorSpec &spec : specs)
    views.push_back({spec.name.c_str(), static_cast<hr_dtype>(spec.dtype),
                     spec.shape ? static_cast<int32_t>(spec.shape->size()) : -1,
                     spec.shape ? spec.shape->data() : nullptr});
  return views;
}

/// The signature and shapes of each of `calls`. With no calls, one request for each signature.
std::vector<Request> requestsOf(const std::shared_ptr<Model> &model, hr_call *const *calls,
                                size_t count) {
  std::vector<Request> requests;
  for (hr_call *call : std::span(count ? required(calls, "calls") : calls, count)) {
    if (&required(call, "calls[i]")->call.model() != model.get())
      fail(Fault::Input, "a call to compile belongs to another model");
    requests.push_back(call->call.shapesRequest());
  }
  if (count == 0)
    for (const Signature &signature : model->info().signatures)
      requests.push_back(Call(model, signature.name).shapesRequest());
  return requests;
}

/// The compiler of the model's graph. A .hrx file has none, and `complaint` is then the error.
GraphCompiler &compilerOf(const Model &model, std::string_view complaint) {
  GraphCompiler *compiler = model.code().compiler();
  if (!compiler)
    fail(Fault::Input, "{}", complaint);
  return *compiler;
}

Options optionsOf(const hr_options *options) { return options ? options->options : Options(); }

void runUntil(hr_call &call, const Stop &stop) {
  call.call.run(stop);
  call.taken.assign(call.taken.size(), false);
}

/// A warm call with the same inputs, whose runs leave the model's state alone.
Call scratchOf(hr_call *call) {
  required(call, "call")->call.valuesRequest();
  call->call.variantToReport(call->call.shapesRequest());
  Call scratch = call->call.onClone();
  // The first run is slow: it touches new memory and copies the variables that it updates.
  scratch.run();
  return scratch;
}

template <typename Report>
hr_error *report(char **json, Report make) {
  return guardedFromFork([&] {
    *required(json, "json") = strdup(make().c_str());
    if (!*json)
      throw std::bad_alloc();
  });
}

} // namespace

const char *hr_version(void) { return HEADRACE_VERSION; }

size_t hr_available_threads(void) { return availableThreads(); }

hr_error_kind hr_error_get_kind(const hr_error *error) {
  return static_cast<hr_error_kind>(error->fault);
}

const char *hr_error_get_message(const hr_error *error) { return error->message.c_str(); }

void hr_error_free(hr_error *error) {
  if (error != outOfMemory())
    delete error;
}

hr_error *hr_error_create(hr_error_kind kind, const char *message) {
  return guarded([&] { throw Error(static_cast<Fault>(kind), required(message, "message")); });
}

const char *hr_closest_name(const char *typed, const char *const *names, size_t count) {
  std::optional<size_t> closest;
  hr_error_free(guarded([&] {
    std::span given(required(names, "names"), count);
    closest = closestName(required(typed, "typed"),
                          std::vector<std::string_view>(given.begin(), given.end()));
  }));
  return closest ? names[*closest] : nullptr;
}

const char *hr_dtype_name(hr_dtype dtype) {
  std::optional<DType> known = dtypeFromCode(dtype);
  return known ? nameOf(*known) : "unknown";
}

size_t hr_dtype_size(hr_dtype dtype) {
  std::optional<DType> known = dtypeFromCode(dtype);
  return dtype == HR_STRING ? sizeof(hr_string) : known ? sizeOf(*known) : 0;
}

void hr_buffer_free(hr_buffer *buffer) { delete buffer; }

hr_options *hr_options_create(void) { return new (std::nothrow) hr_options; }

void hr_options_free(hr_options *options) { delete options; }

hr_error *hr_options_set(hr_options *options, const char *name, const char *value) {
  return guarded([&] {
    required(options, "options")->options.set(required(name, "name"), required(value, "value"));
  });
}

hr_error *hr_options_add_calibration(hr_options *options, const char *const *names,
                                     const hr_tensor *tensors, size_t count) {
  return guarded([&] {
    SampleInputs inputs;
    for (size_t index = 0; index < count; ++index) {
      const char *name = required(required(names, "names")[index], "names[i]");
      inputs.emplace_back(name,
                          tensorFrom(required(tensors, "tensors")[index], "input", name).copy());
    }
    required(options, "options")->options.calibrationSamples.push_back(std::move(inputs));
  });
}

bool hr_options_describe(size_t index, hr_option_spec *spec) {
  if (index >= optionTable().size() || !spec)
    return false;
  const OptionRow &row = optionTable()[index];
  *spec = {.name = row.name,
           .kind = static_cast<hr_option_kind>(row.kind),
           .repeats = row.repeats,
           .placeholder = row.placeholder,
           .help = row.help,
           .heading = row.section.heading,
           .commands = row.section.commands};
  return true;
}

void hr_options_set_progress(hr_options *options, hr_progress_callback callback, void *user) {
  options->options.progress = nullptr;
  if (callback)
    options->options.progress = [=](std::string_view step) {
      callback(std::string(step).c_str(), user);
    };
}

hr_error *hr_model_load(const char *path, const hr_options *options, hr_model **model) {
  return guardedFromFork([&] {
    *required(model, "model") = nullptr;
    *model = new hr_model(openModel(required(path, "path"), optionsOf(options)));
  });
}

void hr_model_free(hr_model *model) { delete model; }

const char *hr_model_file(const hr_model *model) {
  return model->model->code().saved().file.c_str();
}

const char *hr_model_format(const hr_model *model) { return model->model->info().format.c_str(); }

const char *hr_model_fingerprint(const hr_model *model) {
  return model->model->code().saved().fingerprint.c_str();
}

size_t hr_model_signature_count(const hr_model *model) {
  return model->model->info().signatures.size();
}

const char *hr_model_signature_name(const hr_model *model, size_t index) {
  const std::vector<Signature> &signatures = model->model->info().signatures;
  return index < signatures.size() ? signatures[index].name.c_str() : nullptr;
}

hr_string hr_model_signature_defs(const hr_model *model) {
  const std::string &encoded = model->model->code().saved().signatureDefs;
  return {encoded.data(), encoded.size()};
}

hr_error *hr_model_rank(const hr_model *model, size_t *rank, size_t *count) {
  return guarded([&] {
    const World &world = required(model, "model")->model->world();
    *required(rank, "rank") = world.rank();
    *required(count, "count") = world.size();
  });
}

bool hr_model_has_local_io(const hr_model *model) { return model->model->code().hasLocalIo(); }

hr_error *hr_model_gather(const hr_model *model, const void *own, size_t size, void *all) {
  return guarded([&] {
    auto *next = static_cast<char *>(required(all, "all"));
    std::string_view given(static_cast<const char *>(required(own, "own")), size);
    for (const std::string &bytes : required(model, "model")->model->world().gather(given)) {
      if (bytes.size() != size)
        fail(Fault::Input, "this rank gathers {} bytes, and another {}", size, bytes.size());
      next = std::ranges::copy(bytes, next).out;
    }
  });
}

hr_error *hr_call_create(hr_model *model, const char *signature, hr_call **call) {
  return guarded([&] {
    *required(call, "call") = nullptr;
    Call created(required(model, "model")->model, signature ? signature : "");
    const Signature &declared = created.signature();
    *call = new hr_call{std::move(created), viewsOf(declared.inputs), viewsOf(declared.outputs),
                        std::vector<std::vector<hr_string>>(declared.outputs.size()),
                        std::vector<bool>(declared.outputs.size())};
  });
}

void hr_call_free(hr_call *call) { delete call; }

const char *hr_call_signature_name(const hr_call *call) {
  return call->call.signature().name.c_str();
}

size_t hr_call_input_count(const hr_call *call) { return call->inputs.size(); }

const hr_tensor_spec *hr_call_input_spec(const hr_call *call, size_t index) {
  return index < call->inputs.size() ? &call->inputs[index] : nullptr;
}

size_t hr_call_output_count(const hr_call *call) { return call->outputs.size(); }

const hr_tensor_spec *hr_call_output_spec(const hr_call *call, size_t index) {
  return index < call->outputs.size() ? &call->outputs[index] : nullptr;
}

bool hr_call_input_is_optional(const hr_call *call, size_t index) {
  return index < call->inputs.size() && call->call.signature().inputs[index].hasDefault;
}

hr_error *hr_call_find_input(const hr_call *call, const char *name, size_t *index) {
  return guarded([&] {
    *required(index, "index") = required(call, "call")->call.findInput(required(name, "name"));
  });
}

hr_error *hr_call_set_input(hr_call *call, const char *name, const hr_tensor *tensor) {
  return guarded([&] {
    size_t index = required(call, "call")->call.findInput(required(name, "name"));
    DType dtype = dtypeFrom(required(tensor, "tensor")->dtype, "input", name);
    if (dtype == DType::String && tensor->data)
      return call->call.setInput(index, tensorFrom(*tensor, "input", name));
    call->call.setInput(index, dtype, shapeFrom(tensor->rank, tensor->shape, "input", name),
                        tensor->data);
  });
}

hr_error *hr_call_set_input_shape(hr_call *call, const char *name, int32_t rank,
                                  const int64_t *shape) {
  return guarded([&] {
    size_t index = required(call, "call")->call.findInput(required(name, "name"));
    call->call.setInputShape(index, shapeFrom(rank, shape, "input", name));
  });
}

void hr_call_clear_inputs(hr_call *call) { call->call.clearInputs(); }

hr_error *hr_call_set_output(hr_call *call, const char *name, void *data, size_t capacity) {
  return guarded([&] {
    size_t index = required(call, "call")->call.findOutput(required(name, "name"));
    call->call.setOutput(index, data, capacity);
  });
}

hr_error *hr_call_prepare(hr_call *call) {
  return guardedFromFork([&] { required(call, "call")->call.prepare(); });
}

hr_error *hr_call_rows_are_independent(hr_call *call, bool *independent) {
  return guardedFromFork([&] {
    *required(independent, "independent") = required(call, "call")->call.rowsAreIndependent();
  });
}

hr_error *hr_call_run(hr_call *call) {
  return guarded([&] { runUntil(*required(call, "call"), {}); });
}

hr_error *hr_call_run_within(hr_call *call, double seconds, const hr_cancellation *cancellation) {
  return guarded([&] {
    if (std::isnan(seconds))
      fail(Fault::Input, "the timeout is {}; expected a number of seconds", seconds);
    Stop stop = seconds > 0 ? Stop::after(seconds) : Stop{.deadline = Stop::Clock::time_point()};
    stop.cancelledByToken = cancellation ? &cancellation->isCancelled : nullptr;
    runUntil(*required(call, "call"), stop);
  });
}

hr_error *hr_call_set_timeout(hr_call *call, double seconds) {
  return guarded([&] { required(call, "call")->call.setTimeout(seconds); });
}

void hr_call_cancel(hr_call *call) { call->call.cancel(); }

hr_cancellation *hr_cancellation_create(void) { return new (std::nothrow) hr_cancellation; }

void hr_cancellation_free(hr_cancellation *cancellation) { delete cancellation; }

void hr_cancellation_cancel(hr_cancellation *cancellation) { cancellation->isCancelled = true; }

bool hr_cancellation_is_cancelled(const hr_cancellation *cancellation) {
  return cancellation->isCancelled;
}

hr_error *hr_call_get_output(hr_call *call, const char *name, hr_tensor *tensor) {
  return guarded([&] {
    size_t index = required(call, "call")->call.findOutput(required(name, "name"));
    *required(tensor, "tensor") = viewOf(call->call.output(index), call->outputStrings[index]);
  });
}

hr_error *hr_call_take_output(hr_call *call, const char *name, hr_tensor *tensor,
                              hr_buffer **buffer) {
  return guarded([&] {
    *required(buffer, "buffer") = nullptr;
    size_t index = required(call, "call")->call.findOutput(required(name, "name"));
    const Tensor &output = call->call.output(index);
    if (call->taken[index])
      fail(Fault::Input, "output '{}' has been taken already", name);
    auto taken = std::make_unique<hr_buffer>(output.owner);
    *required(tensor, "tensor") = viewOf(output, taken->strings);
    *buffer = taken.release();
    call->taken[index] = true;
  });
}

hr_error *hr_model_compile(hr_model *model, hr_call *const *calls, size_t count, const char *path) {
  return guardedFromFork([&] {
    const std::shared_ptr<Model> &source = required(model, "model")->model;
    std::vector<Request> requests = requestsOf(source, calls, count);
    GraphCompiler &compiler = compilerOf(
        *source, "the model is compiled already; compile the SavedModel or GraphDef instead");
    auto write = [&](const Stop &stop) {
      compiler.writeProgram(requests, source->snapshot(), required(path, "path"), stop);
    };
    if (count == 0)
      write({});
    else
      calls[0]->call.runCancellably(write);
  });
}

hr_error *hr_model_export(hr_model *model, hr_call *const *calls, size_t count, const char *format,
                          const char *path) {
  return guardedFromFork([&] {
    const std::shared_ptr<Model> &source = required(model, "model")->model;
    std::vector<Request> requests = requestsOf(source, calls, count);
    GraphCompiler &compiler = compilerOf(
        *source, "a .hrx file holds no graph; export the SavedModel or GraphDef instead");
    compiler.exportGraphs(requests, source->snapshot(), required(format, "format"),
                          required(path, "path"));
  });
}

void hr_text_free(char *text) { std::free(text); }

hr_error *hr_model_inspect(hr_model *model, char **json) {
  return report(json, [&] { return inspectReport(*required(model, "model")->model); });
}

hr_error *hr_call_explain(hr_call *call, char **json) {
  return report(json, [&] { return explainReport(required(call, "call")->call); });
}

hr_error *hr_call_profile(hr_call *call, size_t runs, char **json) {
  return report(json, [&] {
    Call scratch = scratchOf(call);
    return profileReport(scratch, runs);
  });
}

hr_error *hr_call_trace(hr_call *call, size_t runs, char **json) {
  return report(json, [&] {
    Call scratch = scratchOf(call);
    return traceReport(scratch, runs);
  });
}

hr_error *hr_call_verify(hr_call *call, double tolerance, char **json) {
  return report(json, [&] {
    const Request &request = required(call, "call")->call.valuesRequest();
    Model &model = call->call.model();
    GraphCompiler &compiler =
        compilerOf(model, "a .hrx file holds no graph for the reference evaluator; verify the "
                          "SavedModel or GraphDef, or compare with saved answers");
    return verifyReport(compiler.verify(request, model.snapshot(), tolerance));
  });
}

hr_error *hr_cache_inspect(const hr_options *options, char **json) {
  return report(json, [&] { return cacheReport(optionsOf(options)); });
}

hr_error *hr_cache_clear(const hr_options *options) {
  return guarded([&] { CacheFolder(optionsOf(options)).clear(); });
}
