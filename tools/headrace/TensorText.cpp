#include "TensorText.h"

#include "Elements.h"
#include "Text.h"

#include <functional>

namespace headrace::cli {
namespace {

enum class Style : uint8_t { Display, Json };

constexpr size_t mostElementsShown = 1000;
constexpr int64_t cornerSize = 3;

std::string formatString(std::string_view bytes, Style style) {
  if (style == Style::Json && !isUtf8(bytes))
    return fmt::format(R"({{"b64": "{}"}})", encodeBase64(bytes));
  std::string text;
  for (const char byte : bytes) {
    if (byte == '"' || byte == '\\')
      text += {'\\', byte};
    else if (style == Style::Json && static_cast<uint8_t>(byte) < 0x20)
      text += fmt::format("\\u{:04x}", static_cast<int>(byte));
    else
      text += byte;
  }
  return '"' + (style == Style::Json ? text : printable(text)) + '"';
}

std::string formatReal(std::floating_point auto value, Style style) {
  if (std::isnan(value))
    return "NaN";
  if (std::isinf(value))
    return value > 0 ? "Infinity" : "-Infinity";
  if (style == Style::Display)
    return fmt::format("{:.6g}", value);
  // Without a point it would be read back as an integer, and -0 would lose its sign.
  std::string text = fmt::format("{}", value);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

template <typename T>
std::string formatElement(T value, Style style) {
  if constexpr (String<T>) {
    return formatString(bytesOf(value), style);
  } else if constexpr (Complex<T>) {
    const std::string real = formatReal(value.real(), style);
    const std::string imag = formatReal(value.imag(), style);
    if (style == Style::Json)
      return fmt::format(R"({{"real": {}, "imag": {}}})", real, imag);
    return fmt::format("{}{}{}j", real, imag.starts_with('-') ? "" : "+", imag);
  } else if constexpr (std::is_floating_point_v<T>) {
    return formatReal(value, style);
  } else if constexpr (Real<T>) {
    return formatReal(static_cast<float>(static_cast<double>(value)), style);
  } else {
    return fmt::format("{}", value);
  }
}

class NestedWriter {
public:
  NestedWriter(const TensorView &tensor, Style style, std::string &text)
      : shape(tensor.shape()), style(style),
        onlyCorners(style == Style::Display && tensor.size() > mostElementsShown), text(text) {
    visitElementType(tensor.dtype(), [&]<typename T>() {
      elementAt = [elements = elementsOf<T>(tensor), style](size_t index) {
        return formatElement(elements[index], style);
      };
    });
  }

  /// `index` counts the slices that come before this one at `depth`.
  void write(size_t depth = 0, size_t index = 0) {
    if (depth == shape.size()) {
      text += elementAt(index);
      return;
    }
    const int64_t size = shape[depth];
    const bool oneLine = style == Style::Json || depth + 1 == shape.size();
    const std::string separator = oneLine ? ", " : ",\n" + std::string(depth + 1, ' ');
    text += '[';
    for (int64_t i = 0; i < size; ++i) {
      if (i > 0)
        text += separator;
      if (onlyCorners && i == cornerSize && size > 2 * cornerSize) {
        text += "..." + separator;
        i = size - cornerSize;
      }
      write(depth + 1, index * size + i);
    }
    text += ']';
  }

private:
  std::span<const int64_t> shape;
  Style style;
  bool onlyCorners;
  std::function<std::string(size_t)> elementAt;
  std::string &text;
};

} // namespace

std::string formatType(const TensorView &tensor) {
  return hr_dtype_name(tensor.dtype()) + formatShape(tensor.shape());
}

std::string formatTensor(const TensorView &tensor) {
  if (tensor.size() == 0)
    return "[]";
  std::string text;
  NestedWriter(tensor, Style::Display, text).write();
  return text;
}

std::string formatResponse(std::span<const NamedView> outputs) {
  std::string text = R"({"outputs": {)";
  const char *separator = "\n  ";
  for (const auto &[name, view] : outputs) {
    text += separator + formatString(isUtf8(name) ? name : printable(name), Style::Json) + ": ";
    NestedWriter(view, Style::Json, text).write();
    separator = ",\n  ";
  }
  return text + "\n}}\n";
}

} // namespace headrace::cli
