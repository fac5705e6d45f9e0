/// The functions that have formulas of their own for each width of float. ApproximateMath.cpp
/// derives the others from these. Denormals are zero throughout, as in any kernel.
#pragma once

#include "compiler/backend/cpu/vector/Number.h"

#include <cmath>

namespace headrace {

/// An angle as a number of quarter turns, and the sine and cosine of the rest.
struct ReducedAngle {
  /// Larger angles would need more digits of pi.
  static constexpr double largest = 0x1p28;

  Number quadrant, sine, cosine; ///< The first is an integer as wide as the others.
};

struct Polynomials {
  using Unary = Number (*)(Number);

  static const Polynomials float32, float64;

  Unary exp, expm1, tanh, logistic, erf, erfc;
  /// For a positive, finite x.
  Unary logOfNormal;
  /// exp(x) / 2 for an x that is not negative. It is finite for a little longer than exp(x).
  Unary halfExponential;
  /// (sinh(x) - x) / x^3, from x^2, for x up to 1.
  Unary sinhSeries;
  /// For x in [0, 1].
  Unary atanOfRatio;
  /// For x in [0, 1/2], given its square too.
  Number (*asinOfSmall)(Number x, Number square);
  ReducedAngle (*reduceAngle)(Number);
  /// x^y for a positive, finite x.
  Number (*powOfNormal)(Number x, Number y);
  /// pi / 2 in two parts, the first of which is the nearest float.
  double quarterTurn, quarterTurnRest;
};

/// Functions of float32 that have no counterpart in float64.
Number expOfDifference(Number x);
Number rsqrtOfFloat32(Number x);
/// `powOfNormal` on float64 operands, with just enough terms for a result in float32.
Number roughPow(Number x, Number y);

} // namespace headrace
