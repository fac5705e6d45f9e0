"""Writes compiler/frontend/tensorflow/ops/ChebyshevSeries.h, which `make format` then lays out.

Each series interpolates a smooth part of a special function on Chebyshev nodes in [-1, 1], and ends
where its terms no longer count in float64.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import mpmath as mp

Function = Callable[[Any], Any]
HEADER = Path(__file__).parents[1] / "compiler/frontend/tensorflow/ops/ChebyshevSeries.h"
NODES, NEGLIGIBLE = 64, 2.0**-56
OPENING = """\
/// Chebyshev coefficients for BesselAndIntegrals.cpp, from scripts/fit_special_functions.py.
#pragma once

namespace headrace::series {
"""


def coefficients(function: Function) -> list[float]:
    angles = [mp.pi * (node + 0.5) / NODES for node in range(NODES)]
    values = [function(mp.cos(angle)) for angle in angles]
    found = [
        float(mp.fdot(values, [mp.cos(k * angle) for angle in angles]) * (2 if k else 1) / NODES)
        for k in range(NODES)
    ]
    least = NEGLIGIBLE * max(map(abs, found))
    count = 1 + max(k for k, value in enumerate(found) if abs(value) > least)
    if count > NODES - 8:
        raise ArithmeticError("the series converges too slowly")
    return found[:count]


def below(end: float, power: int, function: Function) -> tuple[str, Function]:
    return (
        f"2 (x / {end})^{power} - 1",
        lambda t: function(end * mp.root((t + 1) / 2, power)),
    )


def above(start: float, power: int, function: Function) -> tuple[str, Function]:
    return (
        f"2 ({start} / x)^{power} - 1",
        lambda t: function(start / mp.root((t + 1) / 2, power)),
    )


def beyond(start: float, scale: float, power: int, function: Function) -> tuple[str, Function]:
    """Over all x from `start` on, about half of the nodes being within `scale` of it."""
    return (
        f"1 - {2 * scale} / (x^{power} + {scale - start})",
        lambda t: function(mp.root(2 * scale / (1 - t) - scale + start, power)),
    )


Part = tuple[str, str, tuple[str, Function]]


def bessel_parts(n: int) -> Iterator[Part]:
    def hankel(x: Any) -> Any:
        return mp.hankel1(n, x) * mp.sqrt(x) * mp.expj((2 * n + 1) * mp.pi / 4 - x)

    def regular_k(x: Any) -> Any:
        return x**n * (mp.besselk(n, x) + (-1) ** n * mp.log(x / 2) * mp.besseli(n, x))

    def regular_y(x: Any) -> Any:
        return x**n * (mp.bessely(n, x) - 2 / mp.pi * mp.log(x) * mp.besselj(n, x))

    over, times, sign = (" / x", "x ", "-") if n else ("", "", "+")
    yield (
        f"scaledI{n}",
        f"exp(-x) I{n}(x) (x + 6)^{n + 0.5}{over}",
        beyond(0, 6, 1, lambda x: mp.exp(-x) * mp.besseli(n, x) * (x + 6) ** (n + 0.5) / x**n),
    )
    yield f"nearI{n}", f"I{n}(x){over}", below(2, 2, lambda x: mp.besseli(n, x) / x**n)
    yield f"nearK{n}", f"{times}(K{n}(x) {sign} log(x / 2) I{n}(x))", below(2, 2, regular_k)
    yield (
        f"farK{n}",
        f"exp(x) K{n}(x) sqrt(x)",
        above(2, 1, lambda x: mp.exp(x) * mp.besselk(n, x) * mp.sqrt(x)),
    )
    yield f"nearJ{n}", f"J{n}(x){over}", below(8, 2, lambda x: mp.besselj(n, x) / x**n)
    yield f"nearY{n}", f"{times}(Y{n}(x) - 2 log(x) J{n}(x) / pi)", below(8, 2, regular_y)
    yield f"modulus{n}", f"|J{n}(x) + i Y{n}(x)| sqrt(x)", above(8, 2, lambda x: abs(hankel(x)))
    yield (
        f"phase{n}",
        f"x (arg(J{n}(x) + i Y{n}(x)) - x + {2 * n + 1} pi / 4)",
        above(8, 2, lambda x: x * mp.arg(hankel(x))),
    )


def integral_parts() -> Iterator[Part]:
    def dawson(x: Any) -> Any:
        return mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x) * (x + 12 / x)

    def spiral(x: Any) -> Any:
        rest = mp.mpc(0.5 - mp.fresnelc(x), 0.5 - mp.fresnels(x))
        return x * rest * mp.expjpi(-(x * x + 1) / 2)

    rest = "(1 + i) / 2 - C(x) - i S(x)"
    yield "dawson", "Dawson(x) (x + 12 / x)", beyond(0, 12, 2, dawson)
    yield "nearEi", "Ei(x) - log(x)", below(4, 1, lambda x: mp.ei(x) - mp.log(x))
    yield "farEi", "x exp(-x) Ei(x)", beyond(4, 20, 1, lambda x: x * mp.exp(-x) * mp.ei(x))
    yield "nearFresnelCos", "C(x) / x", below(2, 4, lambda x: mp.fresnelc(x) / x)
    yield "nearFresnelSin", "S(x) / x^3", below(2, 4, lambda x: mp.fresnels(x) / x**3)
    yield "fresnelModulus", f"x |{rest}|", above(2, 4, lambda x: abs(spiral(x)))
    yield (
        "fresnelPhase",
        f"x^2 (arg({rest}) - (x^2 + 1) pi / 2)",
        above(2, 4, lambda x: x * x * mp.arg(spiral(x))),
    )


def main() -> None:
    mp.mp.dps = 50
    lines = [OPENING]
    for name, formula, (variable, function) in [
        *bessel_parts(0),
        *bessel_parts(1),
        *integral_parts(),
    ]:
        numbers = ", ".join(map(repr, coefficients(function)))
        lines += [f"/// {formula}, in {variable.replace('^1', '')}"]
        lines += [f"constexpr double {name}[] = {{{numbers}}};"]
    HEADER.write_text("\n".join([*lines, "", "} // namespace headrace::series", ""]))


if __name__ == "__main__":
    main()
