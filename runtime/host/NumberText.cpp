#include "runtime/host/NumberText.h"

#include "runtime/core/Error.h"

#include <charconv>
#include <clocale>

namespace headrace::host {
namespace {

/// Gives this thread the "C" locale, in which the decimal point is a dot, while it lives.
class PlainLocale {
public:
  PlainLocale() {
    static const auto plain = newlocale(LC_ALL_MASK, "C", nullptr);
    previous = uselocale(plain);
  }
  PlainLocale(const PlainLocale &) = delete;
  PlainLocale &operator=(const PlainLocale &) = delete;
  ~PlainLocale() { uselocale(previous); }

private:
  locale_t previous;
};

} // namespace

std::string_view stripped(std::string_view text) {
  while (!text.empty() && isSpace(text.front()))
    text.remove_prefix(1);
  while (!text.empty() && isSpace(text.back()))
    text.remove_suffix(1);
  return text;
}

template <typename T>
std::optional<T> parseNumber(std::string_view text) {
  text = stripped(text);
  if (text.starts_with('+') && !text.starts_with("++") && !text.starts_with("+-"))
    text.remove_prefix(1);
  T value{};
  const char *begin = text.data(), *end = begin + text.size();
  if (auto [stop, error] = std::from_chars(begin, end, value); stop == end && error == std::errc())
    return value;
  if constexpr (std::is_floating_point_v<T>) {
    // The C library is slower, but knows "0x" and what lies beyond the type's range.
    PlainLocale locale;
    std::string copy(text);
    char *stop = nullptr;
    value = sizeof(T) == sizeof(float) ? std::strtof(copy.c_str(), &stop)
                                       : std::strtod(copy.c_str(), &stop);
    if (!copy.empty() && !isSpace(copy[0]) && stop == copy.c_str() + copy.size())
      return value;
  }
  return std::nullopt;
}

template std::optional<int64_t> parseNumber(std::string_view);
template std::optional<float> parseNumber(std::string_view);
template std::optional<double> parseNumber(std::string_view);

void parseInto(std::string_view text, const Tensor &tensor, int64_t index) {
  auto store = [&]<typename T>(T *elements) {
    std::optional<T> value = parseNumber<T>(text);
    if (!value)
      fail(Fault::Run, "'{}' is not a valid {}", text.substr(0, 80), nameOf(tensor.dtype));
    elements[index] = *value;
  };
  switch (tensor.dtype) {
  case DType::String:
    static_cast<std::string *>(tensor.data)[index] = text;
    return;
  case DType::Float32:
    return store(static_cast<float *>(tensor.data));
  case DType::Float64:
    return store(static_cast<double *>(tensor.data));
  case DType::Int32:
    return store(static_cast<int32_t *>(tensor.data));
  case DType::Int64:
    return store(static_cast<int64_t *>(tensor.data));
  case DType::UInt32:
    return store(static_cast<uint32_t *>(tensor.data));
  case DType::UInt64:
    return store(static_cast<uint64_t *>(tensor.data));
  default:
    fail(Fault::Model, "text cannot be read as {}", nameOf(tensor.dtype));
  }
}

template <typename T>
std::string printed(const char *format, T number) {
  PlainLocale locale;
  std::array<char, 64> buffer{};
  int length = std::snprintf(buffer.data(), buffer.size(), format, number);
  if (length < 0)
    fail(Fault::Run, "the text of a number would be too long");
  if (length < std::ssize(buffer))
    return {buffer.data(), static_cast<size_t>(length)};
  std::string text(length, ' ');
  std::snprintf(text.data(), text.size() + 1, format, number);
  return text;
}

template std::string printed(const char *, double);
template std::string printed(const char *, int64_t);
template std::string printed(const char *, uint64_t);

} // namespace headrace::host
