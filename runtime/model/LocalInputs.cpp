#include "runtime/model/LocalInputs.h"

#include "runtime/core/Error.h"
#include "runtime/core/Hash.h"
#include "runtime/model/Code.h"

#include <algorithm>

namespace headrace {

const BlockPlace *LocalInputs::placeOf(size_t input, size_t rank) {
  auto [entry, isNew] = places.try_emplace({input, rank});
  if (isNew)
    if (Layout layout = code.inputLayout(signature, input, rank);
        layout.isSharded() && layout.axes.size() == rank)
      entry->second.emplace(layout, code.info().meshes, code.world().rank());
  return entry->second ? &*entry->second : nullptr;
}

bool LocalInputs::isSplit(size_t input, size_t rank, size_t dim) {
  const BlockPlace *place = placeOf(input, rank);
  return place && (place->countAlong(dim) > 1 || !place->isHeld());
}

void LocalInputs::measure(const Request &given, Request &whole) {
  auto forEachLocal = [&](auto visit) {
    for (size_t index = 0; index < given.inputs.size(); ++index)
      if (const Input &input = given.inputs[index]; input.known == Input::Known::Value)
        if (const BlockPlace *place = placeOf(index, input.tensor.shape.size()))
          visit(index, input.tensor.shape, *place);
  };
  whole = given;
  for (Input &input : whole.inputs)
    input.tensor.owner.reset();

  sizes.assign(1, static_cast<int64_t>(signature));
  forEachLocal([&](size_t index, const Shape &block, const BlockPlace &) {
    sizes.insert(sizes.end(), {static_cast<int64_t>(index), std::ssize(block)});
  });
  if (sizes.size() == 1)
    return;
  uint64_t meaning =
      checksum({reinterpret_cast<const char *>(sizes.data()), sizes.size() * sizeof(int64_t)});
  sizes.clear();
  forEachLocal([&](size_t, const Shape &block, const BlockPlace &place) {
    for (size_t dim = 0; dim < block.size(); ++dim)
      sizes.push_back(place.measures(dim) ? block[dim] : 0);
  });
  code.world().sum(sizes, meaning);

  auto next = sizes.begin();
  forEachLocal([&](size_t index, const Shape &block, const BlockPlace &place) {
    const TensorSpec &spec = code.info().signatures[signature].inputs[index];
    Shape &shape = whole.inputs[index].tensor.shape;
    whole.inputs[index].known = Input::Known::Shape;
    for (int64_t &size : shape)
      size = *next++;
    auto isDeclared = [](int64_t declared, int64_t size) {
      return declared == unknownSize || declared == size;
    };
    if (spec.shape && !std::ranges::equal(*spec.shape, shape, isDeclared))
      fail(Fault::Input, "the ranks' blocks of input '{}' make the shape {}; expected {}",
           spec.name, describe(shape), describe(*spec.shape));
    place.locate(shape, start, wanted);
    if (place.isHeld() && block != wanted)
      fail(
          Fault::Input,
          "rank {} has a block of shape {} of input '{}', but the ranks' blocks make the shape {}, "
          "of which it should have {}; n elements on p devices make blocks of ceil(n / p), and "
          "only "
          "the last are shorter or empty",
          code.world().rank(), describe(block), spec.name, describe(shape), describe(wanted));
  });
}

} // namespace headrace
