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

#include <complex>
#include <filesystem>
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

namespace detail {

template <auto release>
struct Deleter {
  void operator()(auto *pointer) const { release(pointer); }
};
template <typename T, auto release>
using Owner = std::unique_ptr<T, Deleter<release>>;

inline void check(hr_error *error) {
  if (const Owner<hr_error, hr_error_free> owner{error})
    throw Error(hr_error_get_kind(error), hr_error_get_message(error));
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

/// An output that outlives later runs, its call and its model.
class Tensor {
public:
  TensorView view() const { return {dtype, shape, data}; }

private:
  friend class Call;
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
  hr_options *get() const { return handle.get(); }

private:
  detail::Owner<hr_options, hr_options_free> handle{hr_options_create()};
};

class Call;

/// A loaded model, which many threads may share.
class Model {
public:
  explicit Model(const std::filesystem::path &path, const Options &options = {}) {
    hr_model *model = nullptr;
    detail::check(hr_model_load(path.c_str(), options.get(), &model));
    handle.reset(model);
  }

  std::vector<std::string> signatures() const {
    std::vector<std::string> names(hr_model_signature_count(get()));
    for (size_t i = 0; i < names.size(); ++i)
      names[i] = hr_model_signature_name(get(), i);
    return names;
  }

  /// Writes a .hrx file with the signatures and shapes of `calls`, or with every signature.
  void compile(const std::filesystem::path &path, std::span<const Call> calls = {}) const;

  std::string inspect() const { return detail::report(hr_model_inspect, get()); }
  hr_model *get() const { return handle.get(); }

private:
  detail::Owner<hr_model, hr_model_free> handle;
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
  void run() { detail::check(hr_call_run(get())); }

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

} // namespace v0
} // namespace headrace

#endif
