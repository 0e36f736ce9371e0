"""One model and one group's data as a least-squares problem."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.optimize import leastsq

from cortmag.retinotopy.fitting.constraints import Constraints, fit_names
from cortmag.retinotopy.fitting.observations import Observations
from cortmag.retinotopy.models import Array, make_curve

Values = dict[str, float]

# The search keeps each positive parameter between 1/LIMIT and LIMIT of its unit.
LIMIT = 1e4
# MINPACK sizes its difference steps in proportion to each coordinate, so none may lie near 0.
_ORIGIN = 30.0
_OFFSET_UNIT_MM = 20.0
MINPACK = {"ftol": 1e-10, "xtol": 1e-11, "factor": 0.05}


class Problem:
    """Residuals as a function of a point, in coordinates where every point is a valid curve.

    The coordinates are logarithms, with r_fov + K for K. The offset is taken at the middle of the
    data, so shifting all distances changes nothing.
    """

    def __init__(self, model: str, data: Observations, constraints: Constraints) -> None:
        self.model, self.data = model, data
        self.names = fit_names(model, data.response, len(constraints.knots))
        self.reference_deg = constraints.reference_deg
        known = {
            "e_min": data.inner_deg,
            "e_max": data.measured_deg[1],
            **{f"e_{i}": knot for i, knot in enumerate(constraints.knots, 1)},
            **({} if self.reference_deg is None else {"a": self.reference_deg}),
            **constraints.fixed,
        }
        self.fixed = {name: known[name] for name in self.names if name in known}
        pinned = () if self.reference_deg is None else ("d0",)
        self.free = tuple(name for name in self.names if name not in (*self.fixed, *pinned))
        self.bounds = {name: ends for name, ends in constraints.bounds.items() if name in self.free}
        self.huber_width = np.inf
        self._middle = float(data.x.mean())
        self._least_r_fov = max(-self.fixed.get("K", 0), 0)
        self._stiffness = 100 * np.linalg.norm(data.observed / data.sigma)

    def values(self, point: Array) -> Values:
        values = dict(zip(self.free, np.exp(point - _ORIGIN), strict=True)) | self.fixed
        if "r_fov" in self.free:
            values["r_fov"] += self._least_r_fov
        if "K" in self.free:
            values["K"] -= values["r_fov"]
        if "a" in self.free:
            values["a"] *= np.exp(-values["b"] * self._middle)
        if "d0" in self.free:
            values["d0"] = (point[-1] - _ORIGIN) * _OFFSET_UNIT_MM - self._middle
        elif self.reference_deg is not None and "d0" in self.names:
            reference = np.asarray(self.reference_deg)
            values["d0"] = float(make_curve(self.model, values).distance(reference))
        return values

    def point(self, values: Values) -> Array:
        """The point nearest to `values` that the constraints allow."""
        sizes = self.clipped(values | self.fixed)
        if "K" in self.free:
            sizes["K"] = max(sizes["K"] + sizes["r_fov"], sizes["r_fov"] / 100)
        if "r_fov" in self.free:
            sizes["r_fov"] = max(sizes["r_fov"] - self._least_r_fov, self._least_r_fov / 10)
        if "a" in self.free:
            sizes["a"] *= np.exp(sizes["b"] * self._middle)
        if "d0" in self.free:
            sizes["d0"] = np.exp((sizes["d0"] + self._middle) / _OFFSET_UNIT_MM)
        coordinates = np.log(np.clip([sizes[name] for name in self.free], 1 / LIMIT, LIMIT))
        return np.asarray(_ORIGIN + coordinates)

    def clipped(self, values: Values) -> Values:
        inside = {
            name: min(max(values[name], low), high) for name, (low, high) in self.bounds.items()
        }
        return values | inside

    def predict(self, values: Values, x: Array | None = None) -> Array:
        """The response at the observations, or along a curve through them at `x`.

        The curve through bands is the area per degree of eccentricity.
        """
        data = self.data
        at = data.x if x is None else x
        if "a" in values:
            return values["a"] * np.exp(values["b"] * at)
        curve = make_curve(self.model, values)
        if data.response == "distance":
            return curve.eccentricity(at + values["d0"])
        if data.response == "magnification":
            return curve.magnification(at)
        if x is None:
            inner, outer = curve.area(np.array([data.lower, data.x]))
            return np.asarray(data.span * (outer - inner))
        if data.response == "bands":
            return np.asarray(data.span[0] * curve.magnification(x) ** 2 * x)
        return np.asarray(data.span[0] * (curve.area(x) - curve.area(data.lower[:1])))

    def ratio(self, values: Values) -> float:
        """M at the fovea over M at the largest measured eccentricity."""
        edges = np.array([0, self.data.measured_deg[1]])
        centre, edge = make_curve(self.model, values).magnification(edges)
        return float(centre / edge)

    def errors(self, values: Values, observed: Array | None = None) -> Array:
        """Observed minus predicted, in units of σ."""
        observed = self.data.observed if observed is None else observed
        return (observed - self.predict(values)) / self.data.sigma

    def terms(self, values: Values, errors: Array) -> Array:
        """The numbers whose squares sum to the loss, with a steep wall at each bound."""
        if self.huber_width < np.inf:
            excess = np.maximum(np.abs(errors) - self.huber_width, 0)
            errors = np.sign(errors) * np.sqrt(errors**2 - excess**2)
        if self.bounds:
            inside = self.clipped(values)
            walls = [_overshoot(name, values[name], inside[name]) for name in self.bounds]
            errors = np.concatenate([errors, self._stiffness * np.array(walls)])
        # A step into overflow must look very bad to the optimiser, and not like NaN.
        return np.fmax(np.fmin(errors, 1e100), -1e100)

    def residuals(
        self, point: Array, observed: Array | None = None, weights: Array | float = 1.0
    ) -> Array:
        """The terms of the loss at a point, with a wall at the limits of the search."""
        values = self.values(point)
        outside = np.maximum(np.abs(point - _ORIGIN) - np.log(LIMIT), 0)
        terms = self.terms(values, weights * self.errors(values, observed))
        return np.concatenate([terms, self._stiffness / 100 * outside])

    def loss(self, point: Array) -> float:
        residuals = self.residuals(point)
        return float(residuals @ residuals)


def _overshoot(name: str, value: float, bound: float) -> float:
    return (value - bound) / 10 if name in ("K", "d0") else float(np.log(value / bound))


def descend(
    residuals: Callable[..., Array], start: Array, *arguments: object, tolerance: float = 1e-7
) -> Array:
    """Refit from a nearby point.

    This is the routine that lmfit calls, without the set-up that would take most of the time of
    the thousands of refits behind an interval.
    """
    found = leastsq(
        residuals,
        start,
        arguments,
        full_output=True,
        diag=np.ones_like(start),
        maxfev=150 * len(start),
        **{**MINPACK, "ftol": tolerance},
    )
    return np.asarray(found[0])


def jacobian(function: Callable[[Array], Array], point: Array) -> Array:
    """Central differences, one column for each coordinate."""
    steps = 1e-5 * np.eye(len(point))
    return np.stack([(function(point + h) - function(point - h)) / 2e-5 for h in steps], axis=-1)
