// The C API. Nothing thrown gets past `guarded`.

#include "headrace/headrace.h"
#include "runtime/api/Reports.h"
#include "runtime/core/Error.h"

#include <cstring>

using namespace headrace;

struct hr_error {
  Fault fault;
  std::string message;
};

struct hr_options {
  Options options;
};

struct hr_model {
  std::shared_ptr<Model> model;
};

struct hr_buffer {
  std::shared_ptr<const void> elements;
  std::vector<hr_string> strings;
};

struct hr_call {
  Call call;
  std::vector<hr_tensor_spec> inputs, outputs;
  std::vector<std::vector<hr_string>> outputStrings;
  std::vector<bool> taken;
};

namespace {

/// Stands in when even an error cannot be allocated.
hr_error *outOfMemory() {
  static hr_error error{Fault::System, "out of memory"};
  return &error;
}

template <typename Work>
hr_error *guarded(Work work) noexcept {
  try {
    try {
      work();
      return nullptr;
    } catch (const Error &error) {
      return new hr_error{error.fault(), error.what()};
    } catch (const std::bad_alloc &) {
      return outOfMemory();
    } catch (const std::system_error &error) {
      return new hr_error{Fault::System, error.what()};
    } catch (const std::exception &error) {
      return new hr_error{Fault::Internal, error.what()};
    }
  } catch (...) {
    return outOfMemory();
  }
}

template <typename T>
T *required(T *pointer, const char *name) {
  if (!pointer)
    fail(Fault::Input, "the argument '{}' is NULL", name);
  return pointer;
}

std::span<const int64_t> shapeFrom(int32_t rank, const int64_t *shape, const char *input) {
  if (rank < 0 || (rank > 0 && !shape))
    fail(Fault::Input, "input '{}' has rank {} and no shape", input, rank);
  return {shape, static_cast<size_t>(rank)};
}

std::vector<hr_tensor_spec> viewsOf(const std::vector<TensorSpec> &specs) {
  std::vector<hr_tensor_spec> views;
  views.reserve(specs.size());
  for (const TensorSpec &spec : specs)
    views.push_back({spec.name.c_str(), static_cast<hr_dtype>(spec.dtype),
                     spec.shape ? static_cast<int32_t>(spec.shape->size()) : -1,
                     spec.shape ? spec.shape->data() : nullptr});
  return views;
}

/// A tensor of strings is seen through `strings`, which this fills.
hr_tensor viewOf(const Tensor &tensor, std::vector<hr_string> &strings) {
  hr_tensor view{static_cast<hr_dtype>(tensor.dtype), static_cast<int32_t>(tensor.rank()),
                 tensor.shape.data(), tensor.data};
  if (tensor.dtype == DType::String) {
    strings.clear();
    for (const std::string &text : tensor.elements<std::string>())
      strings.push_back({text.data(), text.size()});
    view.data = strings.data();
  }
  return view;
}

template <typename Report>
hr_error *report(char **json, Report make) {
  return guarded([&] {
    *required(json, "json") = strdup(make().c_str());
    if (!*json)
      throw std::bad_alloc();
  });
}

} // namespace

const char *hr_version(void) { return HEADRACE_VERSION; }

hr_error_kind hr_error_get_kind(const hr_error *error) {
  return static_cast<hr_error_kind>(error->fault);
}

const char *hr_error_get_message(const hr_error *error) { return error->message.c_str(); }

void hr_error_free(hr_error *error) {
  if (error != outOfMemory())
    delete error;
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

hr_error *hr_model_load(const char *path, const hr_options *options, hr_model **model) {
  return guarded([&] {
    *required(model, "model") = nullptr;
    *model =
        new hr_model{openModel(required(path, "path"), options ? options->options : Options())};
  });
}

void hr_model_free(hr_model *model) { delete model; }

size_t hr_model_signature_count(const hr_model *model) {
  return model->model->info().signatures.size();
}

const char *hr_model_signature_name(const hr_model *model, size_t index) {
  const std::vector<Signature> &signatures = model->model->info().signatures;
  return index < signatures.size() ? signatures[index].name.c_str() : nullptr;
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

hr_error *hr_call_find_input(const hr_call *call, const char *name, size_t *index) {
  return guarded([&] {
    *required(index, "index") = required(call, "call")->call.findInput(required(name, "name"));
  });
}

hr_error *hr_call_set_input(hr_call *call, const char *name, const hr_tensor *tensor) {
  return guarded([&] {
    size_t index = required(call, "call")->call.findInput(required(name, "name"));
    std::optional<DType> dtype = dtypeFromCode(required(tensor, "tensor")->dtype);
    if (!dtype)
      fail(Fault::Input, "input '{}' has the unknown type {}", name,
           static_cast<int>(tensor->dtype));
    std::span<const int64_t> shape = shapeFrom(tensor->rank, tensor->shape, name);
    if (dtype != DType::String || !tensor->data)
      return call->call.setInput(index, *dtype, shape, tensor->data);

    Tensor strings = Tensor::allocate(DType::String, {shape.begin(), shape.end()});
    const auto *text = static_cast<const hr_string *>(tensor->data);
    for (std::string &element : strings.elements<std::string>()) {
      element.assign(text->data, text->data + text->size);
      ++text;
    }
    call->call.setInput(index, strings);
  });
}

hr_error *hr_call_set_input_shape(hr_call *call, const char *name, int32_t rank,
                                  const int64_t *shape) {
  return guarded([&] {
    size_t index = required(call, "call")->call.findInput(required(name, "name"));
    call->call.setInputShape(index, shapeFrom(rank, shape, name));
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
  return guarded([&] {
    Request request = required(call, "call")->call.shapesRequest();
    call->call.model().executableFor(request);
  });
}

hr_error *hr_call_run(hr_call *call) {
  return guarded([&] {
    required(call, "call")->call.run();
    call->taken.assign(call->taken.size(), false);
  });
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
  return guarded([&] {
    const std::shared_ptr<Model> &source = required(model, "model")->model;
    std::vector<Request> requests;
    for (hr_call *call : std::span(count ? required(calls, "calls") : calls, count)) {
      if (&required(call, "calls[i]")->call.model() != source.get())
        fail(Fault::Input, "a call to compile belongs to another model");
      requests.push_back(call->call.shapesRequest());
    }
    if (count == 0)
      for (const Signature &signature : source->info().signatures)
        requests.push_back(Call(source, signature.name).shapesRequest());
    source->writeProgram(requests, required(path, "path"));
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
  return report(json, [&] { return profileReport(required(call, "call")->call, runs); });
}

hr_error *hr_call_verify(hr_call *call, double tolerance, char **json) {
  return report(json, [&] {
    const Request &request = required(call, "call")->call.valuesRequest();
    return verifyReport(call->call.model().verify(request, tolerance));
  });
}
