/// Headrace's C++ API: owners and views over headrace.h, which documents each operation.
///
///   headrace::Call call(headrace::Model("model/"));
///   call.setInput("x", {values, shape});
///   call.run();
///   std::span<const float> y = call.output("y").values<float>();
///
/// Failures throw headrace::Error.
#ifndef HEADRACE_HEADRACE_HPP
#define HEADRACE_HEADRACE_HPP

#include "headrace/headrace.h"

#include <array>
#include <chrono>
#include <complex>
#include <filesystem>
#include <functional>
#include <limits>
#include <memory>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace headrace {
inline namespace v0 {

class Error : public std::runtime_error {
public:
  Error(hr_error_kind kind, const std::string &message)
      : std::runtime_error(message), errorKind(kind) {}
  hr_error_kind kind() const { return errorKind; }

private:
  hr_error_kind errorKind;
};

class CancelledError : public Error {
public:
  explicit CancelledError(const std::string &message) : Error(HR_ERROR_CANCELLED, message) {}
};

class DeadlineError : public Error {
public:
  explicit DeadlineError(const std::string &message) : Error(HR_ERROR_DEADLINE, message) {}
};

namespace detail {

template <auto release>
struct Deleter {
  void operator()(auto *pointer) const { release(pointer); }
};
template <typename T, auto release>
using Owner = std::unique_ptr<T, Deleter<release>>;

inline void check(hr_error *error) {
  const Owner<hr_error, hr_error_free> owner{error};
  if (!owner)
    return;
  switch (const hr_error_kind kind = hr_error_get_kind(error)) {
  case HR_ERROR_CANCELLED:
    throw CancelledError(hr_error_get_message(error));
  case HR_ERROR_DEADLINE:
    throw DeadlineError(hr_error_get_message(error));
  default:
    throw Error(kind, hr_error_get_message(error));
  }
}

std::string report(auto function, auto... arguments) {
  char *json = nullptr;
  check(function(arguments..., &json));
  return Owner<char, hr_text_free>(json).get();
}

template <typename T>
struct ElementType;
template <hr_dtype dtype>
using Is = std::integral_constant<hr_dtype, dtype>;
// clang-format off
template <> struct ElementType<bool> : Is<HR_BOOL> {};
template <> struct ElementType<int8_t> : Is<HR_INT8> {};
template <> struct ElementType<int16_t> : Is<HR_INT16> {};
template <> struct ElementType<int32_t> : Is<HR_INT32> {};
template <> struct ElementType<int64_t> : Is<HR_INT64> {};
template <> struct ElementType<uint8_t> : Is<HR_UINT8> {};
template <> struct ElementType<uint16_t> : Is<HR_UINT16> {};
template <> struct ElementType<uint32_t> : Is<HR_UINT32> {};
template <> struct ElementType<uint64_t> : Is<HR_UINT64> {};
template <> struct ElementType<float> : Is<HR_FLOAT32> {};
template <> struct ElementType<double> : Is<HR_FLOAT64> {};
template <> struct ElementType<std::complex<float>> : Is<HR_COMPLEX64> {};
template <> struct ElementType<std::complex<double>> : Is<HR_COMPLEX128> {};
template <> struct ElementType<hr_string> : Is<HR_STRING> {};
// clang-format on

} // namespace detail

template <typename T>
inline constexpr hr_dtype dtypeOf = detail::ElementType<T>::value;

/// A dense row-major tensor. It owns neither its elements nor its shape.
class TensorView {
public:
  explicit TensorView(const hr_tensor &tensor) : tensor(tensor) {}
  TensorView(hr_dtype dtype, std::span<const int64_t> shape, const void *data)
      : tensor{dtype, static_cast<int32_t>(shape.size()), shape.data(), data} {}

  /// Views a vector, array or span, which must have as many elements as `shape` says.
  template <std::ranges::contiguous_range Range>
  TensorView(const Range &elements, std::span<const int64_t> shape)
      : TensorView(dtypeOf<std::ranges::range_value_t<Range>>, shape, std::data(elements)) {
    if (std::size(elements) != size())
      throw Error(HR_ERROR_INPUT, "the shape needs " + std::to_string(size()) +
                                      " elements, but there are " +
                                      std::to_string(std::size(elements)));
  }

  hr_dtype dtype() const { return tensor.dtype; }
  std::span<const int64_t> shape() const {
    return {tensor.shape, static_cast<size_t>(tensor.rank)};
  }
  const void *data() const { return tensor.data; }
  const hr_tensor *get() const { return &tensor; }

  /// The number of elements.
  size_t size() const {
    size_t count = 1;
    for (const int64_t extent : shape())
      count *= static_cast<size_t>(extent);
    return count;
  }
  size_t byteSize() const { return size() * hr_dtype_size(dtype()); }

  /// The elements, which must be of type `T`.
  template <typename T>
  std::span<const T> values() const {
    if (dtypeOf<T> != dtype())
      throw Error(HR_ERROR_INPUT, std::string("the tensor holds ") + hr_dtype_name(dtype()) +
                                      ", not " + hr_dtype_name(dtypeOf<T>));
    return {static_cast<const T *>(data()), size()};
  }

private:
  hr_tensor tensor;
};

/// An output or a variable's value that outlives later runs, its call and its model.
class Tensor {
public:
  TensorView view() const { return {dtype, shape, data}; }

private:
  friend class Call;
  friend class Model;
  Tensor(detail::Owner<hr_buffer, hr_buffer_free> buffer, const TensorView &view)
      : buffer(std::move(buffer)), dtype(view.dtype()),
        shape(view.shape().begin(), view.shape().end()), data(view.data()) {}

  detail::Owner<hr_buffer, hr_buffer_free> buffer;
  hr_dtype dtype;
  std::vector<int64_t> shape;
  const void *data;
};

class Options {
public:
  Options &set(const std::string &name, const std::string &value) {
    detail::check(hr_options_set(get(), name.c_str(), value.c_str()));
    return *this;
  }
  Options &addCalibration(const std::vector<std::pair<const char *, TensorView>> &inputs) {
    std::vector<const char *> names;
    std::vector<hr_tensor> tensors;
    for (const auto &[name, view] : inputs) {
      names.push_back(name);
      tensors.push_back(*view.get());
    }
    detail::check(hr_options_add_calibration(get(), names.data(), tensors.data(), names.size()));
    return *this;
  }
  Options &setProgress(hr_progress_callback callback, void *user = nullptr) {
    hr_options_set_progress(get(), callback, user);
    return *this;
  }
  hr_options *get() const { return handle.get(); }

  /// Every option that `set` takes.
  static std::vector<hr_option_spec> specs() {
    std::vector<hr_option_spec> all;
    for (hr_option_spec spec{}; hr_options_describe(all.size(), &spec);)
      all.push_back(spec);
    return all;
  }

private:
  detail::Owner<hr_options, hr_options_free> handle{hr_options_create()};
};

inline std::string inspectCache(const Options &options = {}) {
  return detail::report(hr_cache_inspect, options.get());
}
inline void clearCache(const Options &options = {}) {
  detail::check(hr_cache_clear(options.get()));
}

class Call;

/// A loaded model, which many threads may share.
class Model {
public:
  explicit Model(const std::filesystem::path &path, const Options &options = {}) {
    hr_model *model = nullptr;
    detail::check(hr_model_load(path.c_str(), options.get(), &model));
    handle.reset(model);
  }

  std::filesystem::path file() const { return hr_model_file(get()); }
  std::string format() const { return hr_model_format(get()); }
  std::string fingerprint() const { return hr_model_fingerprint(get()); }

  std::vector<std::string> signatures() const {
    std::vector<std::string> names(hr_model_signature_count(get()));
    for (size_t i = 0; i < names.size(); ++i)
      names[i] = hr_model_signature_name(get(), i);
    return names;
  }

  std::string_view signatureDefs() const {
    const hr_string encoded = hr_model_signature_defs(get());
    return {encoded.data, encoded.size};
  }

  /// Which of how many processes this is, as hr_model_rank says.
  struct Rank {
    size_t index = 0, count = 1;
  };
  Rank rank() const {
    Rank rank;
    detail::check(hr_model_rank(get(), &rank.index, &rank.count));
    return rank;
  }

  bool hasLocalIo() const { return hr_model_has_local_io(get()); }

  /// Each rank's value, as hr_model_gather says.
  template <typename T>
  std::vector<T> gather(const T &own) const {
    static_assert(std::is_trivially_copyable_v<T>);
    std::vector<T> all(rank().count);
    detail::check(hr_model_gather(get(), &own, sizeof(T), all.data()));
    return all;
  }

  /// Shares the code and the frozen weights, and starts with a copy of the state.
  Model clone() const {
    hr_model *other = nullptr;
    detail::check(hr_model_clone(get(), &other));
    return Model(other);
  }

  std::vector<hr_variable_spec> variables() const {
    std::vector<hr_variable_spec> specs(hr_model_variable_count(get()));
    for (size_t i = 0; i < specs.size(); ++i)
      specs[i] = *hr_model_variable_spec(get(), i);
    return specs;
  }
  Tensor variable(const char *name) const {
    hr_tensor tensor{};
    hr_buffer *buffer = nullptr;
    detail::check(hr_model_get_variable(get(), name, &tensor, &buffer));
    return {detail::Owner<hr_buffer, hr_buffer_free>(buffer), TensorView(tensor)};
  }
  void setVariable(const char *name, const TensorView &value) {
    detail::check(hr_model_set_variable(get(), name, value.get()));
  }
  void setVariables(std::span<const std::pair<const char *, TensorView>> values) {
    std::vector<const char *> names;
    std::vector<hr_tensor> tensors;
    for (const auto &[name, value] : values) {
      names.push_back(name);
      tensors.push_back(*value.get());
    }
    detail::check(hr_model_set_variables(get(), names.data(), tensors.data(), names.size()));
  }
  /// Not copies, so do not write to them.
  std::vector<Tensor> viewVariables(std::span<const char *const> names) const {
    std::vector<hr_tensor> tensors(names.size());
    std::vector<hr_buffer *> buffers(names.size());
    std::vector<Tensor> views;
    views.reserve(names.size());
    detail::check(
        hr_model_view_variables(get(), names.data(), names.size(), tensors.data(), buffers.data()));
    for (size_t i = 0; i < names.size(); ++i)
      views.push_back(
          {detail::Owner<hr_buffer, hr_buffer_free>(buffers[i]), TensorView(tensors[i])});
    return views;
  }
  /// `owner` is kept for as long as the model uses any of the memory.
  void lendVariables(std::span<const hr_loan> loans, std::shared_ptr<void> owner) {
    detail::check(hr_model_lend_variables(
        get(), loans.data(), loans.size(),
        [](void *kept) { delete static_cast<std::shared_ptr<void> *>(kept); },
        new std::shared_ptr<void>(std::move(owner))));
  }

  std::vector<hr_table_spec> tables() const {
    std::vector<hr_table_spec> specs(hr_model_table_count(get()));
    for (size_t i = 0; i < specs.size(); ++i)
      specs[i] = *hr_model_table_spec(get(), i);
    return specs;
  }
  /// Its keys and its values.
  std::pair<Tensor, Tensor> table(const char *name) const {
    hr_tensor keys{}, values{};
    std::array<hr_buffer *, 2> buffers{};
    detail::check(hr_model_get_table(get(), name, &keys, &values, buffers.data()));
    detail::Owner<hr_buffer, hr_buffer_free> keysOwner(buffers[0]), valuesOwner(buffers[1]);
    return {Tensor(std::move(keysOwner), TensorView(keys)),
            Tensor(std::move(valuesOwner), TensorView(values))};
  }
  void setTable(const char *name, const TensorView &keys, const TensorView &values) {
    detail::check(hr_model_set_table(get(), name, keys.get(), values.get()));
  }

  void saveCheckpoint(const std::filesystem::path &prefix) const {
    detail::check(hr_model_save_checkpoint(get(), prefix.c_str()));
  }
  void restoreCheckpoint(const std::filesystem::path &prefix) {
    detail::check(hr_model_restore_checkpoint(get(), prefix.c_str()));
  }

  std::string exportState() const {
    hr_string state{};
    hr_buffer *buffer = nullptr;
    detail::check(hr_model_export_state(get(), &state, &buffer));
    const detail::Owner<hr_buffer, hr_buffer_free> owner(buffer);
    return {state.data, state.size};
  }
  void importState(std::string_view state) {
    detail::check(hr_model_import_state(get(), {state.data(), state.size()}));
  }

  /// Writes a .hrx file with the signatures and shapes of `calls`, or with every signature.
  void compile(const std::filesystem::path &path, std::span<const Call> calls = {}) const;
  /// Writes their optimized graphs as a "graphdef", a "savedmodel" or "stablehlo".
  void exportTo(const char *format, const std::filesystem::path &path,
                std::span<const Call> calls = {}) const;

  std::string inspect() const { return detail::report(hr_model_inspect, get()); }
  hr_model *get() const { return handle.get(); }

private:
  explicit Model(hr_model *model) : handle(model) {}

  detail::Owner<hr_model, hr_model_free> handle;
};

/// Cancels the runs that are given it, whenever they start. Any thread may use it.
class Cancellation {
public:
  Cancellation() {
    if (!handle)
      throw Error(HR_ERROR_SYSTEM, "out of memory");
  }

  void cancel() const { hr_cancellation_cancel(get()); }
  bool isCancelled() const { return hr_cancellation_is_cancelled(get()); }
  hr_cancellation *get() const { return handle.get(); }

private:
  detail::Owner<hr_cancellation, hr_cancellation_free> handle{hr_cancellation_create()};
};

/// One thread's use of a signature. It keeps its model alive.
class Call {
public:
  explicit Call(const Model &model, const char *signature = nullptr) {
    hr_call *call = nullptr;
    detail::check(hr_call_create(model.get(), signature, &call));
    handle.reset(call);
  }

  const char *signatureName() const { return hr_call_signature_name(get()); }
  std::vector<hr_tensor_spec> inputs() const {
    return specs(hr_call_input_count(get()), hr_call_input_spec);
  }
  std::vector<hr_tensor_spec> outputs() const {
    return specs(hr_call_output_count(get()), hr_call_output_spec);
  }
  bool isOptional(size_t input) const { return hr_call_input_is_optional(get(), input); }
  size_t findInput(const char *name) const {
    size_t index = 0;
    detail::check(hr_call_find_input(get(), name, &index));
    return index;
  }

  /// The elements are not copied: keep them until the last run that uses them is over.
  void setInput(const char *name, const TensorView &tensor) {
    detail::check(hr_call_set_input(get(), name, tensor.get()));
  }
  void setInputShape(const char *name, std::span<const int64_t> shape) {
    detail::check(
        hr_call_set_input_shape(get(), name, static_cast<int32_t>(shape.size()), shape.data()));
  }
  void clearInputs() { hr_call_clear_inputs(get()); }
  void setOutput(const char *name, std::span<std::byte> memory) {
    detail::check(hr_call_set_output(get(), name, memory.data(), memory.size()));
  }

  void prepare() { detail::check(hr_call_prepare(get())); }
  bool rowsAreIndependent() {
    bool independent = false;
    detail::check(hr_call_rows_are_independent(get(), &independent));
    return independent;
  }
  void run() { detail::check(hr_call_run(get())); }
  /// With a timeout for this run alone, which covers compiling too.
  void run(std::chrono::duration<double> timeout, const Cancellation *cancellation = nullptr) {
    detail::check(
        hr_call_run_within(get(), timeout.count(), cancellation ? cancellation->get() : nullptr));
  }
  void run(const Cancellation &cancellation) {
    run(std::chrono::duration<double>(std::numeric_limits<double>::infinity()), &cancellation);
  }
  void setTimeout(std::chrono::duration<double> timeout) {
    detail::check(hr_call_set_timeout(get(), timeout.count()));
  }
  /// The one method that another thread may call.
  void cancel() const { hr_call_cancel(get()); }

  /// Valid until the next run.
  TensorView output(const char *name) {
    hr_tensor tensor{};
    detail::check(hr_call_get_output(get(), name, &tensor));
    return TensorView(tensor);
  }
  Tensor takeOutput(const char *name) {
    hr_tensor tensor{};
    hr_buffer *buffer = nullptr;
    detail::check(hr_call_take_output(get(), name, &tensor, &buffer));
    return {detail::Owner<hr_buffer, hr_buffer_free>(buffer), TensorView(tensor)};
  }

  std::string explain() { return detail::report(hr_call_explain, get()); }
  std::string profile(size_t runs) { return detail::report(hr_call_profile, get(), runs); }
  std::string trace(size_t runs) { return detail::report(hr_call_trace, get(), runs); }
  std::string verify(double tolerance) { return detail::report(hr_call_verify, get(), tolerance); }
  hr_call *get() const { return handle.get(); }

private:
  std::vector<hr_tensor_spec> specs(size_t count, decltype(hr_call_input_spec) *specAt) const {
    std::vector<hr_tensor_spec> all(count);
    for (size_t i = 0; i < count; ++i)
      all[i] = *specAt(get(), i);
    return all;
  }

  detail::Owner<hr_call, hr_call_free> handle;
};

inline void Model::compile(const std::filesystem::path &path, std::span<const Call> calls) const {
  std::vector<hr_call *> handles;
  for (const Call &call : calls)
    handles.push_back(call.get());
  detail::check(hr_model_compile(get(), handles.data(), handles.size(), path.c_str()));
}

inline void Model::exportTo(const char *format, const std::filesystem::path &path,
                            std::span<const Call> calls) const {
  std::vector<hr_call *> handles;
  for (const Call &call : calls)
    handles.push_back(call.get());
  detail::check(hr_model_export(get(), handles.data(), handles.size(), format, path.c_str()));
}

/// One node's inputs, attributes and outputs, during one callback of an `Op`.
class OpContext {
public:
  explicit OpContext(hr_op_context *context) : context(context) {}

  size_t inputCount() const { return hr_op_input_count(context); }
  TensorView input(size_t index) const {
    if (index >= inputCount())
      throw Error(HR_ERROR_INPUT, "there is no input " + std::to_string(index));
    return TensorView(*hr_op_input(context, index));
  }
  TensorView attribute(const char *name) const {
    hr_tensor value{};
    detail::check(hr_op_get_attribute(context, name, &value));
    return TensorView(value);
  }

  size_t outputCount() const { return hr_op_output_count(context); }
  hr_dtype outputType(size_t index) const { return hr_op_output_dtype(context, index); }
  void setOutputShape(size_t index, std::span<const int64_t> shape) {
    detail::check(
        hr_op_set_output_shape(context, index, static_cast<int32_t>(shape.size()), shape.data()));
  }
  void setOutput(size_t index, const TensorView &value) {
    detail::check(hr_op_set_output(context, index, value.get()));
  }
  template <typename T>
  std::span<T> allocateOutput(size_t index, std::span<const int64_t> shape) {
    void *data = nullptr;
    detail::check(hr_op_allocate_output(context, index, static_cast<int32_t>(shape.size()),
                                        shape.data(), &data));
    return {static_cast<T *>(data), TensorView(outputType(index), shape, data).values<T>().size()};
  }

  /// For an op whose only output is a resource.
  template <typename T>
  void setResource(std::unique_ptr<T> resource) {
    detail::check(hr_op_set_resource(context, resource.release(),
                                     [](void *held) { delete static_cast<T *>(held); }));
  }
  bool isResource(size_t index) const { return hr_op_input_is_resource(context, index); }
  /// `T` is the type that the op named `maker` gives to `setResource`.
  template <typename T>
  T &resource(size_t index, const char *maker) const {
    void *held = nullptr;
    detail::check(hr_op_get_resource(context, index, maker, &held));
    return *static_cast<T *>(held);
  }

private:
  hr_op_context *context;
};

/// A host op, as `hr_op` describes. What a callback throws becomes the call's error.
struct Op {
  using Callback = std::function<void(OpContext &)>;

  std::string name;
  std::vector<std::string> inputs, outputs, attributes;
  Callback shapes, run;
  bool stateful = false;
  std::string version;
};

namespace detail {

template <Op::Callback Op::*callback>
hr_error *invoke(hr_op_context *context, void *op) noexcept {
  try {
    OpContext wrapped(context);
    (static_cast<const Op *>(op)->*callback)(wrapped);
    return nullptr;
  } catch (const Error &error) {
    return hr_error_create(error.kind(), error.what());
  } catch (const std::exception &error) {
    return hr_error_create(HR_ERROR_RUN, error.what());
  } catch (...) {
    return hr_error_create(HR_ERROR_RUN, "the op threw something that is not an exception");
  }
}

inline std::vector<const char *> nullTerminated(const std::vector<std::string> &texts) {
  std::vector<const char *> list(texts.size() + 1);
  for (size_t i = 0; i < texts.size(); ++i)
    list[i] = texts[i].c_str();
  return list;
}

} // namespace detail

/// Adds an op for every model that the process loads from now on.
inline void registerOp(Op op) {
  auto kept = std::make_unique<Op>(std::move(op));
  const std::vector inputs = detail::nullTerminated(kept->inputs),
                    outputs = detail::nullTerminated(kept->outputs),
                    attributes = detail::nullTerminated(kept->attributes);
  const hr_op plain{kept->name.c_str(),
                    inputs.data(),
                    outputs.data(),
                    attributes.data(),
                    kept->shapes ? detail::invoke<&Op::shapes> : nullptr,
                    kept->run ? detail::invoke<&Op::run> : nullptr,
                    kept.get(),
                    kept->stateful,
                    kept->version.c_str()};
  detail::check(hr_register_op(&plain));
  [[maybe_unused]] const Op *forever = kept.release();
}

} // namespace v0
} // namespace headrace

#endif
