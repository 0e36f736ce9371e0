"""Radial models of cortical magnification, each in closed form.

r is cortical distance from the foveal representation in mm, e is eccentricity in degrees, and
M = dr/de is the linear magnification. Every curve has a finite M(0) and increases on all r ≥ 0.
"""

# numpy types a ufunc of an array and a float as Any.
# mypy: warn-return-any=False

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from cortmag.errors import InputError, require_choice

Array = NDArray[np.float64]

_PARAMETERS = {
    "linear-quadratic": ("C", "r_fov", "K"),
    "exponential": ("b", "e_min"),
    "inverse-linear": ("A", "e2"),
    "power-law": ("M1", "exponent", "e_min", "e_max"),
}
MODELS = (*_PARAMETERS, "spline")

_UNITS = {
    "mm": ("r_fov", "K", "A", "d0"),
    "deg": ("a", "e2", "e_"),
    "mm/deg": ("C", "M1", "M_"),
    "1/mm": ("b",),
}


class Curve(Protocol):
    """A model with values for its parameters."""

    def eccentricity(self, r: Array) -> Array: ...

    def distance(self, e: Array) -> Array: ...

    def magnification(self, e: Array) -> Array: ...

    def area(self, e: Array) -> Array:
        """The integral of M²·e from 0 to e: cortex in mm² per radian of polar angle."""


@dataclass
class LinearQuadratic:
    """Wang et al. 2021: M is C within r_fov, and C·(r_fov + K)/(r + K) beyond."""

    C: float
    r_fov: float
    K: float

    def eccentricity(self, r: Array) -> Array:
        # The paper's expression, rearranged so that nothing cancels when K is large.
        beyond = np.maximum(r - self.r_fov, 0)
        return (r + beyond**2 / (2 * (self.r_fov + self.K))) / self.C

    def distance(self, e: Array) -> Array:
        beyond = np.maximum(self.C * e - self.r_fov, 0)
        inside = np.minimum(self.C * e, self.r_fov)
        return inside + 2 * beyond / (1 + self.C / self.magnification(e))

    def magnification(self, e: Array) -> Array:
        beyond = np.maximum(self.C * e - self.r_fov, 0)
        return self.C / np.sqrt(1 + 2 * beyond / (self.r_fov + self.K))

    def area(self, e: Array) -> Array:
        beyond = np.maximum(self.C * e - self.r_fov, 0)
        inside = np.minimum(self.C * e, self.r_fov)
        x = 2 * beyond / (self.r_fov + self.K)
        mean_height = self.r_fov * _log1p_ratio(x) + beyond * _log1p_remainder(x)
        return inside**2 / 2 + beyond * mean_height


@dataclass
class InverseLinear:
    """Horton and Hoyt 1991: M = A/(e + e2)."""

    A: float
    e2: float

    def eccentricity(self, r: Array) -> Array:
        return self.e2 * np.expm1(r / self.A)

    def distance(self, e: Array) -> Array:
        return self.A * np.log1p(e / self.e2)

    def magnification(self, e: Array) -> Array:
        return self.A / (e + self.e2)

    def area(self, e: Array) -> Array:
        x = e / self.e2
        return self.A**2 * (np.log1p(x) - x / (1 + x))


class PowerLaw:
    """M = M1·e^(−exponent), constant below e_min.

    Beyond e_max the exponent is at most 1, since a steeper law reaches infinite eccentricity
    at a finite distance.
    """

    def __init__(self, M1: float, exponent: float, e_min: float, e_max: float) -> None:
        self.e_min, self.e_max = e_min, e_max
        self.power, self.outer_power = 1 - exponent, max(1 - exponent, 0)
        # M·e at each end: the mm of cortex that one unit of log eccentricity takes there.
        self.inner_mm, self.outer_mm = M1 * e_min**self.power, M1 * e_max**self.power

    def eccentricity(self, r: Array) -> Array:
        span = self.inner_mm * _integral_of_exp(np.log(self.e_max / self.e_min), self.power)
        within = np.clip(r - self.inner_mm, 0, span) / self.inner_mm
        beyond = np.maximum(r - self.inner_mm - span, 0) / self.outer_mm
        growth = within * _log1p_ratio(self.power * within)
        growth += beyond * _log1p_ratio(self.outer_power * beyond)
        return self.e_min * np.minimum(r / self.inner_mm, 1) * np.exp(growth)

    def distance(self, e: Array) -> Array:
        return self._integral(e, 1)

    def magnification(self, e: Array) -> Array:
        within, beyond = self._logs(e)
        growth = (self.power - 1) * within + (self.outer_power - 1) * beyond
        return self.inner_mm / self.e_min * np.exp(growth)

    def area(self, e: Array) -> Array:
        return self._integral(e, 2)

    def _logs(self, e: Array) -> tuple[Array, Array]:
        within = np.log(np.clip(e, self.e_min, self.e_max) / self.e_min)
        return within, np.log(np.maximum(e / self.e_max, 1))

    def _integral(self, e: Array, order: int) -> Array:
        """The integral of (M·e)^order over log e."""
        within, beyond = self._logs(e)
        flat = np.minimum(e / self.e_min, 1) ** order / order
        inner = self.inner_mm**order * (flat + _integral_of_exp(within, order * self.power))
        return inner + self.outer_mm**order * _integral_of_exp(beyond, order * self.outer_power)


class Spline:
    """1/M is linear in e between knots, constant before them, and never falls after them.

    Any positive values of M at the knots give a smooth, increasing e(r).
    """

    def __init__(self, knots: Array, magnifications: Array) -> None:
        self.starts = np.concatenate([[0], knots])
        self.heights = 1 / np.concatenate([magnifications[:1], magnifications])
        slopes = np.diff(self.heights[1:]) / np.diff(knots)
        self.slopes = np.concatenate([[0], slopes, [max(slopes[-1], 0)]])
        self.pieces, self.widths = np.arange(len(knots)), np.diff(self.starts)
        self.distances = np.cumsum([0, *self._distance_along(self.pieces, self.widths)])

    def eccentricity(self, r: Array) -> Array:
        piece = np.searchsorted(self.distances[1:], r, side="right")
        growth = _integral_of_exp(r - self.distances[piece], self.slopes[piece])
        return self.starts[piece] + self.heights[piece] * growth

    def distance(self, e: Array) -> Array:
        piece, along = self._locate(e)
        return self.distances[piece] + self._distance_along(piece, along)

    def magnification(self, e: Array) -> Array:
        piece, along = self._locate(e)
        return 1 / (self.heights[piece] + self.slopes[piece] * along)

    def area(self, e: Array) -> Array:
        piece, along = self._locate(e)
        areas: Array = np.cumsum([0, *self._area_along(self.pieces, self.widths)])
        return areas[piece] + self._area_along(piece, along)

    def _locate(self, e: Array) -> tuple[NDArray[np.intp], Array]:
        piece = np.searchsorted(self.starts[1:], e, side="right")
        return piece, e - self.starts[piece]

    def _distance_along(self, piece: NDArray[np.intp], along: Array) -> Array:
        flat = along / self.heights[piece]
        return flat * _log1p_ratio(self.slopes[piece] * flat)

    def _area_along(self, piece: NDArray[np.intp], along: Array) -> Array:
        x = self.slopes[piece] * along / self.heights[piece]
        moment = (self.starts[piece] + along) / (1 + x) - along * _log1p_remainder(x)
        return along * moment / self.heights[piece] ** 2


def _integral_of_exp(x: Array, rate: Array | float) -> Array:
    """The integral of exp(rate·t) from 0 to x."""
    rate = np.where(rate == 0, 1e-100, rate)
    return np.expm1(rate * x) / rate


def _log1p_ratio(x: Array) -> Array:
    """log(1 + x)/x, which is 1 at 0."""
    x = np.where(x == 0, 1e-100, x)
    return np.log1p(x) / x


def _log1p_remainder(x: Array) -> Array:
    """(x − log(1 + x))/x², by its series where the difference would cancel."""
    small = np.abs(x) < 1e-4
    safe = np.where(small, 1, x)
    return np.where(small, 1 / 2 - x / 3 + x * x / 4, (safe - np.log1p(safe)) / safe**2)


def make_curve(model: str, values: Mapping[str, float]) -> Curve:
    """The curve of a model. A linear-quadratic shape of unknown scale takes C = 1."""
    match model:
        case "linear-quadratic":
            return LinearQuadratic(values.get("C", 1.0), values["r_fov"], values["K"])
        case "inverse-linear":
            return InverseLinear(values["A"], values["e2"])
        case "exponential":
            return PowerLaw(1 / values["b"], 1, values["e_min"], values["e_min"])
        case "power-law":
            return PowerLaw(values["M1"], values["exponent"], values["e_min"], values["e_max"])
    numbers = [name[2:] for name in values if name.startswith("e_")]
    return Spline(_numbered(values, "e_"), np.array([values[f"M_{i}"] for i in numbers]))


def _numbered(values: Mapping[str, float], prefix: str) -> Array:
    return np.array([value for name, value in values.items() if name.startswith(prefix)])


def parameter_names(model: str, knots: int = 2) -> tuple[str, ...]:
    """The parameters of a model's map. Those named e_… come from the data and are not fitted."""
    if model == "spline":
        return tuple(f"{letter}_{i + 1}" for letter in "Me" for i in range(knots))
    return _PARAMETERS[model]


def unit_of(name: str) -> str:
    """The unit of a parameter, or "1" for a pure number."""
    return next((unit for unit, names in _UNITS.items() if name in names or name[:2] in names), "1")


def checked_parameters(model: str, values: Mapping[str, float]) -> dict[str, float]:
    """The values as floats in the model's order, refusing any that give no valid curve."""
    require_choice("model", model, MODELS)
    names = parameter_names(model, knots=max((len(values) + 1) // 2, 2))
    for name in values:
        require_choice(f"{model} parameter", name, names)
    if missing := [name for name in names if name not in values and name != "C"]:
        raise InputError(f"The {model} model needs a value for {' and '.join(missing)}.")
    checked = {name: finite(name, values[name]) for name in names if name in values}
    for name, value in checked.items():
        if name == "K" and value <= -checked["r_fov"]:
            raise InputError(
                f"K must be above -r_fov = {-checked['r_fov']:g}, or the map folds; got {value:g}."
            )
        if name != "K" and value <= 0 and (name, value) != ("e_1", 0):
            raise InputError(f"{name} must be above 0; got {value:g}.")
    if np.any(np.diff(_numbered(checked, "e_")) <= 0):
        edges = ", ".join(name for name in names if name.startswith("e_"))
        raise InputError(f"{edges} must increase; got {_numbered(checked, 'e_').tolist()}.")
    return checked


def finite(name: str, value: float) -> float:
    """The value as a float, refusing anything but a finite number."""
    try:
        if math.isfinite(value):
            return float(value)
    except TypeError:
        pass
    raise InputError(f"{name} must be a finite number; got {value!r}.")
