/// For the kernels that apply a function of real numbers to each element.
#pragma once

#include "runtime/host/Host.h"
#include "runtime/host/Numbers.h"

#include <cmath>

namespace headrace::host {

/// The relative error at which a series may stop, since the result's type cannot show it.
struct Tolerance {
  double error;
};

/// The maker of a kernel that computes in float64, on inputs of one shape and type.
KernelMaker forEachNumber(double (*function)(double, double, Tolerance));
KernelMaker forEachNumber(double (*function)(double, double, double));

/// `std::lgamma` writes a global variable.
inline double logGamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

double digamma(double x);

} // namespace headrace::host
