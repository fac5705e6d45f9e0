// A *box* is a tensor serialized as a string, so that one list can hold tensors of different
// shapes. It has the rank, the sizes and then the elements; a string element follows its length. An
// empty box is an element that was never set.

#include "runtime/host/Host.h"

#include <algorithm>
#include <utility>

namespace headrace::host {
namespace {

void append(std::string &box, int64_t number) {
  box.append(reinterpret_cast<const char *>(&number), sizeof number);
}

std::string_view take(std::string_view &box, size_t bytes) {
  if (bytes > box.size())
    fail(Fault::Run, "a list's element is not of the list's type");
  std::string_view taken = box.substr(0, bytes);
  box.remove_prefix(bytes);
  return taken;
}

int64_t takeNumber(std::string_view &box) {
  int64_t number = 0;
  take(box, sizeof number).copy(reinterpret_cast<char *>(&number), sizeof number);
  return number;
}

/// The part of `whole` that has `shape` and starts at element `first`.
Tensor partOf(const Tensor &whole, int64_t first, Shape shape) {
  return {whole.dtype, std::move(shape),
          static_cast<char *>(whole.data) + first * sizeOf(whole.dtype)};
}

std::string encode(const Tensor &tensor) {
  std::string box;
  append(box, tensor.rank());
  for (int64_t size : tensor.shape)
    append(box, size);
  if (tensor.dtype != DType::String)
    return box.append(static_cast<const char *>(tensor.data), tensor.byteSize());
  for (const std::string &text : tensor.elements<std::string>()) {
    append(box, std::ssize(text));
    box += text;
  }
  return box;
}

Shape takeShape(std::string_view &box, size_t rank) {
  if (!std::cmp_equal(takeNumber(box), rank))
    fail(Fault::Run, "a list's element does not have the list's rank, {}", rank);
  Shape shape(rank);
  std::ranges::generate(shape, [&] { return takeNumber(box); });
  return shape;
}

void decodeElements(std::string_view box, const Tensor &target) {
  if (target.dtype != DType::String)
    return target.copyFrom(take(box, target.byteSize()).data()); // NOLINT(*-data-usage): sized.
  for (std::string &text : target.elements<std::string>())
    text = take(box, takeNumber(box));
}

/// Boxes each row, or each run of rows whose length a second input gives.
std::vector<Tensor> boxRows(const Call &call) {
  const Tensor &rows = call[0];
  bool hasLengths = call.inputs.size() > 1;
  Tensor boxes = Tensor::allocate(DType::String, {call.inputs.back().shape.front()});
  Shape shape(rows.shape.begin() + 1, rows.shape.end());
  int64_t rowElements = elementCount(shape), row = 0;
  if (hasLengths)
    shape.insert(shape.begin(), 0);
  for (int64_t index = 0; index < boxes.size(); ++index) {
    int64_t length = hasLengths ? shape.front() = call[1].elements<int64_t>()[index] : 1;
    if (length < 0 || length > rows.shape.front() - row)
      fail(Fault::Run, "the length {} does not fit a tensor of {} rows", length,
           rows.shape.front());
    boxes.elements<std::string>()[index] = encode(partOf(rows, row * rowElements, shape));
    row += length;
  }
  if (row != rows.shape.front())
    fail(Fault::Run, "the lengths add up to {}, but the tensor has {} rows", row,
         rows.shape.front());
  return {boxes};
}

/// Empty if none is set. It looks from both ends, since an array is mostly filled from one of them.
std::string_view anySetBox(std::span<const std::string> boxes) {
  for (size_t index = 0; 2 * index < boxes.size(); ++index)
    for (const std::string *box : {&boxes[index], &boxes[boxes.size() - 1 - index]})
      if (!box->empty())
        return *box;
  return {};
}

/// Boxes each row, which must have the shape of the boxes in the second input that are set.
std::vector<Tensor> boxRowsLike(const Call &call) {
  if (std::string_view box = anySetBox(call[1].elements<std::string>()); !box.empty()) {
    Shape shape(call[0].shape.begin() + 1, call[0].shape.end());
    if (Shape wanted = takeShape(box, shape.size()); shape != wanted)
      fail(Fault::Run, "an element has shape {}; expected {}, like the others", describe(shape),
           describe(wanted));
  }
  return boxRows({call.inputs.first(1), call.tables});
}

/// The rank of a box that is set, or 0 if none is.
std::vector<Tensor> rankOfBoxes(const Call &call) {
  std::string_view box = anySetBox(call[0].elements<std::string>());
  Tensor rank = Tensor::allocate(DType::Int64, {});
  rank.elements<int64_t>()[0] = box.empty() ? 0 : takeNumber(box);
  return {rank};
}

std::vector<Tensor> zerosLikeBoxes(const Call &call, size_t rank) {
  Tensor zeros = call[0].copy();
  for (std::string &box : zeros.elements<std::string>()) {
    if (box.empty())
      continue;
    std::string_view rest = box;
    takeShape(rest, rank);
    std::fill(box.end() - std::ssize(rest), box.end(), '\0');
  }
  return {zeros};
}

/// The length of every box that is set, or `otherwise` if none is; `unknownSize` if they differ.
int64_t commonLength(std::span<const Shape> shapes, int64_t otherwise) {
  std::optional<int64_t> length;
  for (const Shape &shape : shapes)
    if (!shape.empty() &&
        std::exchange(length, shape.front()).value_or(shape.front()) != shape.front())
      return unknownSize;
  return length.value_or(otherwise);
}

/// The second input is the shape of an element that was never set, as far as that is known. For a
/// join, a third may have the lengths of such elements.
std::vector<Tensor> unboxAll(const Call &call, DType dtype, bool joins) {
  std::span<std::string> boxes = call[0].elements<std::string>();
  std::span<int64_t> hint = call[1].elements<int64_t>();
  std::vector<std::string_view> contents(boxes.begin(), boxes.end());
  std::vector<Shape> shapes(boxes.size());
  Shape common(hint.begin(), hint.end());
  for (size_t index = 0; index < boxes.size(); ++index)
    if (!boxes[index].empty())
      common = shapes[index] = takeShape(contents[index], hint.size());
  if (boxes.empty())
    for (int64_t &size : common)
      size = std::max<int64_t>(size, 0);
  if (std::any_of(common.begin() + joins, common.end(), [](int64_t size) { return size < 0; }))
    fail(Fault::Run, "it needs an element that was never set, and whose shape is unknown");

  Tensor lengths = Tensor::allocate(DType::Int64, {std::ssize(boxes)});
  Shape whole = common;
  std::span<int64_t> unsetLengths;
  if (call.inputs.size() > 2)
    unsetLengths = call[2].elements<int64_t>();
  if (joins) {
    whole.front() = 0;
    common.front() = commonLength(shapes, hint.front());
  } else {
    whole.insert(whole.begin(), std::ssize(boxes));
  }
  for (size_t index = 0; index < boxes.size(); ++index) {
    Shape &shape = shapes[index];
    if (boxes[index].empty()) {
      shape = common;
      if (index < unsetLengths.size())
        shape.front() = unsetLengths[index];
      if (joins && shape.front() < 0)
        fail(Fault::Run, "element {} was never set, and its length is unknown", index);
    }
    if (!std::equal(shape.begin() + joins, shape.end(), common.begin() + joins))
      fail(Fault::Run, "the list's elements have the shapes {} and {}", describe(shape),
           describe(common));
    elementCount(shape);
    if (joins)
      whole.front() += lengths.elements<int64_t>()[index] = shape.front();
  }

  Tensor result = Tensor::zeros(dtype, whole);
  int64_t first = 0;
  for (size_t index = 0; index < boxes.size(); ++index) {
    if (!boxes[index].empty())
      decodeElements(contents[index], partOf(result, first, shapes[index]));
    first += elementCount(shapes[index]);
  }
  return joins ? std::vector{result, lengths} : std::vector{result};
}

KernelDefs boxKernels() {
  return {
      {"_Box", [](const Attributes &) { return boxRows; }},
      {"_BoxLike", [](const Attributes &) { return boxRowsLike; }},
      {"_RankOfBoxes", [](const Attributes &) { return rankOfBoxes; }},
      {"_ZerosLikeBoxes",
       [](const Attributes &attributes) {
         return [rank = attributes.integer("rank")](const Call &call) {
           return zerosLikeBoxes(call, rank);
         };
       }},
      {"_Unbox",
       [](const Attributes &attributes) {
         return [dtype = attributes.dtype("dtype"), joins = attributes.flag("joins")](
                    const Call &call) { return unboxAll(call, dtype, joins); };
       }},
  };
}

const KernelFamily boxFamily(boxKernels);

} // namespace
} // namespace headrace::host
