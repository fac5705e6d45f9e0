#include "runtime/host/RealFunctions.h"

#include <cfloat>
#include <numbers>

namespace headrace::host {
namespace {

template <size_t... Inputs, typename Function>
KernelMaker onInputs(Function function) {
  return [function](const Attributes &) -> Kernel {
    return [function](const Call &call) {
      std::array inputs = {widened<double>(call[Inputs])...};
      Tolerance tolerance{call[0].dtype == DType::Float64 ? DBL_EPSILON : 0x1p-33};
      for (size_t index = 0; index < inputs[0].size(); ++index)
        inputs[0][index] = function(inputs[Inputs][index]..., tolerance);
      return std::vector{narrowed(inputs[0], call[0].dtype, call[0].shape)};
    };
  };
}

} // namespace

KernelMaker forEachNumber(double (*function)(double, double, Tolerance)) {
  return onInputs<0, 1>(function);
}
KernelMaker forEachNumber(double (*function)(double, double, double)) {
  return onInputs<0, 1, 2>(
      [function](double a, double b, double x, Tolerance) { return function(a, b, x); });
}

double digamma(double x) {
  using std::numbers::pi;
  if (x <= 0)
    return x == std::floor(x) ? NAN : digamma(1 - x) - pi / std::tan(pi * (x - std::round(x)));
  double steps = 0, series = 0;
  while (x < 10)
    steps += 1 / x++;
  double inverseSquare = 1 / (x * x);
  for (double coefficient :
       {1.0 / 12, -691.0 / 32760, 1.0 / 132, -1.0 / 240, 1.0 / 252, -1.0 / 120, 1.0 / 12})
    series = (series + coefficient) * inverseSquare;
  return std::log(x) - 0.5 / x - series - steps;
}

} // namespace headrace::host
