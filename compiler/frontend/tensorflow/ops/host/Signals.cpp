// Fourier transforms, and the front end of a speech model.

#include "compiler/frontend/tensorflow/ops/Composing.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace headrace {
namespace {

using format::Relation;

DType complexOf(DType dtype) {
  return dtype == DType::Float64 ? DType::Complex128 : DType::Complex64;
}
DType realOf(DType dtype) { return dtype == DType::Complex128 ? DType::Float64 : DType::Float32; }

Array transform(const TfOp &op, StringRef kernel, ArrayRef<Size> lengths, bool isInverse,
                DType dtype, const Size &lastSize) {
  Array x = op[0];
  Sizes shape(ArrayRef(x.shape()).drop_back(lengths.size()));
  llvm::append_range(shape, lengths);
  shape.back() = lastSize;
  return callHost(op.builder(), kernel, {x, sizeVector(op.builder(), DType::Int64, lengths)},
                  NamedAttribute("inverse", op.builder().raw().getBoolAttr(isInverse)),
                  HostResult(dtype, shape))[0];
}

void requireAxes(const Array &x, int64_t axes) {
  if (x.rank() < axes)
    fail(Fault::Input, "the input has shape {}; expected at least rank {}", describe(x.shape()),
         axes);
}

OpDef complexTransform(StringRef name, int64_t axes, bool isInverse) {
  auto rewrite = [=](const TfOp &op) {
    Array x = op[0];
    requireType(x, Complexes);
    requireAxes(x, axes);
    return transform(op, "Fourier", ArrayRef(x.shape()).take_back(axes), isInverse, x.dtype(),
                     x.size(-1));
  };
  return {name, "input -> output:Tcomplex", rewrite, {{"Tcomplex", DType::Complex64}}};
}

/// The spectrum of a real signal is symmetric, so only half of its last axis is kept.
OpDef realTransform(StringRef name, int64_t axes, bool isInverse) {
  auto rewrite = [=](const TfOp &op) {
    Array x = op[0];
    Sizes lengths = op.shape(1);
    requireType(x, isInverse ? Complexes : Floats);
    requireAxes(x, axes);
    if (std::ssize(lengths) != axes)
      fail(Fault::Input, "fft_length has {} values; expected {}", lengths.size(), axes);
    const Size &last = lengths.back();
    return isInverse ? transform(op, "RealFourier", lengths, true, realOf(x.dtype()), last)
                     : transform(op, "RealFourier", lengths, false, complexOf(x.dtype()),
                                 floorDiv(last, 2) + min(last, 1));
  };
  return {name,
          isInverse ? "input, fft_length! -> output:Treal"
                    : "input, fft_length! -> output:Tcomplex",
          rewrite,
          {{"Treal", DType::Float32}, {"Tcomplex", DType::Complex64}}};
}

/// The op `name` along one axis, which is first cut or padded to `taken` elements.
Array transformAxis(const TfOp &op, StringRef name, const Array &x, int64_t axis,
                    const Size &length, const Size &taken) {
  Axes order = axesBelow(x.rank(), axis);
  order.push_back(axis);
  Array fitted = sliceAxis(padAxis(x, axis, 0, max(taken - x.size(axis), 0)), axis, 0, taken);
  SmallVector<Array> operands = {transpose(fitted, order)};
  if (name.ends_with("RFFT"))
    operands.push_back(sizeVector(op.builder(), DType::Int32, length));
  return transpose(rewriteAs(op, name, operands)[0], invertPermutationVector(order));
}

/// As NumPy's, over any axes. `last` is the op for the last of them.
OpDef transformOfAxes(StringRef name, StringRef last) {
  auto rewrite = [last](const TfOp &op) {
    Array x = op[0];
    Sizes lengths = op.shape(1);
    Axes axes = llvm::map_to_vector(op.numbers(2), [&](int64_t axis) { return x.axis(axis); });
    if (axes.empty() || axes.size() != lengths.size())
      fail(Fault::Input, "it has {} lengths for {} axes", lengths.size(), axes.size());
    int64_t axis = axes.pop_back_val();
    Size length = lengths.pop_back_val();
    if (last != "IRFFT")
      x = transformAxis(op, last, x, axis, length, length);
    for (auto [outer, size] : llvm::zip(axes, lengths))
      x = transformAxis(op, last.starts_with("I") ? "IFFT" : "FFT", x, outer, size, size);
    return last == "IRFFT" ? transformAxis(op, last, x, axis, length, floorDiv(length, 2) + 1) : x;
  };
  return {name,
          last == "IRFFT" ? "input, fft_length!, axes! -> output:Treal"
                          : "input, fft_length!, axes! -> output:Tcomplex",
          rewrite,
          {{"Treal", DType::Float32}, {"Tcomplex", DType::Complex64}}};
}

Results decodeWav(const TfOp &op) {
  requireType(op[0], Strings);
  requireRank(op[0], 0, "the contents");
  auto extent = [&](StringRef name, int64_t id) {
    return op.integer(name) == -1 ? Extent::found(id) : Extent(op.integer(name));
  };
  return op.onHost({{DType::Float32, {extent("desired_samples", 0), extent("desired_channels", 1)}},
                    {DType::Int32, {}}});
}

Results spectrogram(const TfOp &op) {
  constexpr int64_t longest = 1 << 30;
  requireType(op[0], Floats);
  requireRank(op[0], 2, "the input");
  int64_t window = op.integer("window_size"), stride = op.integer("stride");
  if (window < 2 || stride < 1 || std::max(window, stride) > longest)
    fail(Fault::Model, "its window is {} and its stride {}; expected at least 2 and 1", window,
         stride);
  Size frames = max(floorDiv(op[0].size(0) - window, stride) + 1, 0);
  auto bins = static_cast<int64_t>(llvm::PowerOf2Ceil(window) / 2 + 1);
  return op.onHost({{DType::Float32, {op[0].size(1), frames, bins}}});
}

Results mfcc(const TfOp &op) {
  requireType(op[0], Floats);
  requireType(op[1], SignedInts);
  requireRank(op[0], 3, "the spectrogram");
  requireRank(op[1], 0, "the sample rate");
  op.builder().require(Relation::AtMost, 2, op[0].size(2), "the spectrogram has only {1} bins");
  return op.onHost(
      {{DType::Float32, {op[0].size(0), op[0].size(1), op.integer("dct_coefficient_count")}}});
}

OpDefs signalOps() {
  return {
      complexTransform("FFT", 1, false),
      complexTransform("FFT2D", 2, false),
      complexTransform("FFT3D", 3, false),
      complexTransform("IFFT", 1, true),
      complexTransform("IFFT2D", 2, true),
      complexTransform("IFFT3D", 3, true),
      realTransform("RFFT", 1, false),
      realTransform("RFFT2D", 2, false),
      realTransform("RFFT3D", 3, false),
      realTransform("IRFFT", 1, true),
      realTransform("IRFFT2D", 2, true),
      realTransform("IRFFT3D", 3, true),
      {"DecodeWav",
       "contents -> audio:float32, sample_rate:int32",
       decodeWav,
       {{"desired_channels", -1}, {"desired_samples", -1}}},
      {"AudioSpectrogram",
       "input -> spectrogram:float32",
       spectrogram,
       {{"magnitude_squared", false}}},
      {"Mfcc",
       "spectrogram, sample_rate -> output:float32",
       mfcc,
       {{"upper_frequency_limit", 4000.0},
        {"lower_frequency_limit", 20.0},
        {"filterbank_channel_count", 40},
        {"dct_coefficient_count", 13}}},
  };
}

/// The transposes around their host kernels are compiled.
OpDefs mixedSignalOps() {
  return {transformOfAxes("FFTND", "FFT"), transformOfAxes("IFFTND", "IFFT"),
          transformOfAxes("RFFTND", "RFFT"), transformOfAxes("IRFFTND", "IRFFT")};
}

const OpFamily signalFamily(Tier::Host, signalOps), mixedSignalFamily(Tier::All, mixedSignalOps);

} // namespace
} // namespace headrace
