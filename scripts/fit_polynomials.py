"""Fits and prints the coefficients in compiler/backend/cpu/vector/ and SpecialFunctions.cpp.

For float32, each is a near-minimax fit of the relative error: least squares on Chebyshev nodes,
reweighted by Lawson's rule. A rational fit is linearized by dividing by its last denominator. For
float64, each interpolates on Chebyshev nodes, in decimals of a few hundred digits.
"""

import decimal
import math
import statistics
from collections.abc import Callable
from decimal import Decimal

import numpy as np
from numpy.polynomial.polynomial import polyval, polyvander
from numpy.typing import NDArray

Floats = NDArray[np.float64]
ROUNDS = 400


def nodes(low: float, high: float) -> Floats:
    angles = np.pi * (np.arange(4000) + 0.5) / 4000
    return np.asarray(low + (high - low) * (1 - np.cos(angles)) / 2)


def apply(function: Callable[[float], float], x: Floats) -> Floats:
    return np.array([function(value) for value in x])


def fit(name: str, x: Floats, y: Floats, degree: int, below: int = 0) -> None:
    """Fits y with P(x) / Q(x), where P has `degree`, Q has degree `below`, and Q(0) = 1."""
    columns = np.hstack([polyvander(x, degree), -y[:, None] * polyvander(x, below)[:, 1:]])
    weights, denominator = np.ones_like(x), np.ones_like(x)
    for _ in range(ROUNDS):
        scale = np.sqrt(weights) / (y * denominator)
        rows = columns * scale[:, None]
        norms = np.linalg.norm(rows, axis=0)
        solution = np.linalg.lstsq(rows / norms, y * scale, rcond=None)[0] / norms
        p, q = solution[: degree + 1], np.append(1.0, solution[degree + 1 :])
        denominator = polyval(x, q)
        error = np.abs(polyval(x, p) / denominator / y - 1)
        weights *= np.sqrt(error / error.mean())
        weights /= weights.mean()
    print(f"{name}: relative error {error.max():.1e}")
    for coefficients in [p, q] if below else [p]:
        print("  {" + ", ".join(f"{np.float32(c):.9g}" for c in coefficients) + "}")


def interpolate(name: str, function: Callable[[Decimal], Decimal], degree: int) -> None:
    """Over [-1, 1], by Newton's divided differences."""
    x = [Decimal(math.cos(math.pi * (i + 0.5) / (degree + 1))) for i in range(degree + 1)]
    differences = [function(node) for node in x]
    for order in range(1, degree + 1):
        for i in range(degree, order - 1, -1):
            differences[i] = (differences[i] - differences[i - 1]) / (x[i] - x[i - order])
    p: list[Decimal] = []
    for node, difference in zip(x[::-1], differences[::-1], strict=True):
        p = [a - node * b for a, b in zip([difference, *p], [*p, Decimal(0)], strict=True)]
    t = np.linspace(-1, 1, 201)[:-1]
    exact = apply(lambda value: float(function(Decimal(value))), t)
    error = np.abs(polyval(t, [float(c) for c in p]) / exact - 1)
    print(f"{name}: relative error {error.max():.1e}")
    print("  {" + ", ".join(repr(float(c)) for c in p) + "}")


def series(ratio: Callable[[int], Decimal]) -> Decimal:
    """1 + r(1) + r(1) r(2) + ..., until the terms no longer count."""
    total, term, k = Decimal(1), Decimal(1), 0
    while abs(term) > abs(total).scaleb(-decimal.getcontext().prec):
        k += 1
        term *= ratio(k)
        total += term
    return total


def root_pi() -> Decimal:
    return (2 * series(lambda k: Decimal(k) / (2 * k + 1))).sqrt()


def erf_over_x(square: Decimal) -> Decimal:
    return 2 / root_pi() * (-square).exp() * series(lambda k: 2 * square / (2 * k + 1))


def scaled_erfc(t: Decimal) -> Decimal:
    x = 4 * (1 + t) / (1 - t)
    if x > 15:
        # The asymptotic series, whose terms shrink until k = x^2.
        tail = series(lambda k: (1 - 2 * k) / (2 * x * x) if k < 100 else Decimal(0))
        return (1 + x) * tail / (x * root_pi())
    return (1 + x) * (x * x).exp() * (1 - x * erf_over_x(x * x))


def inverse_erf_over_x(u: float) -> float:
    """Where u = sqrt(1 - log(1 - x^2)) - 1."""
    w = u * (u + 2)
    x = math.sqrt(-math.expm1(-w))
    return -statistics.NormalDist().inv_cdf(math.exp(-w) / (1 + x) / 2) / math.sqrt(2) / x


def main() -> None:
    r = nodes(-math.log(2) / 2, math.log(2) / 2)
    fit("(expm1(r) - r) / r^2", r, (np.expm1(r) - r) / r**2, 4)
    fit("expm1(r) / r", r, np.expm1(r) / r, 4)
    f = nodes(math.sqrt(0.5) - 1, math.sqrt(2) - 1)
    fit("(log1p(f) - f) / f^2", f, (np.log1p(f) - f) / f**2, 8)
    r = nodes(0.01, math.pi / 4)
    fit("(sin(r) - r) / r^3, in r^2", r**2, (np.sin(r) - r) / r**3, 2)
    fit("(cos(r) - 1) / r^2, in r^2", r**2, (np.cos(r) - 1) / r**2, 3)
    x = nodes(0.0, 9.0)
    fit("tanh(x) / x, in x^2", x**2, np.tanh(x) / x, 4, 4)
    x = nodes(0.0, 3.92)
    fit("erf(x) / x, in x^2", x**2, apply(math.erf, x) / x, 5, 5)
    x = nodes(0.0, 9.2)
    fit("erfc(x) * exp(x^2)", x, apply(math.erfc, x) * np.exp(x**2), 4, 5)
    x = nodes(0.01, 1.0)
    fit("(atan(x) - x) / x^3, in x^2", x**2, (np.arctan(x) - x) / x**3, 8)
    x = nodes(0.01, 0.5)
    fit("(asin(x) - x) / x^3, in x^2", x**2, (np.arcsin(x) - x) / x**3, 4)
    u = nodes(1e-6, 8.5)
    fit("erfinv(x) / x, in sqrt(1 - log(1 - x^2)) - 1", u, apply(inverse_erf_over_x, u), 8, 7)

    decimal.getcontext().prec = 200
    interpolate("erf(x) / x, in 2 x^2 - 1", lambda t: erf_over_x((t + 1) / 2), 11)
    interpolate("(1 + x) * erfc(x) * exp(x^2), in (x - 4) / (x + 4)", scaled_erfc, 23)


if __name__ == "__main__":
    main()
