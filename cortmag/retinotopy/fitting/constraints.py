"""Fixed values, bounds and knots, checked before any fit starts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from cortmag.errors import InputError, require_choice
from cortmag.retinotopy.fitting.observations import Observations
from cortmag.retinotopy.models import finite, parameter_names

MAX_KNOTS = 20


@dataclass(frozen=True)
class Constraints:
    """What the user holds fixed or bounded. Names that a model lacks do not apply to it."""

    fixed: Mapping[str, float] = field(default_factory=dict)
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    reference_deg: float | None = None
    knots: tuple[float, ...] = ()

    def describe(self) -> str:
        parts = [f"{name} = {value:g}" for name, value in self.fixed.items()]
        parts += [f"{low:g} ≤ {name} ≤ {high:g}" for name, (low, high) in self.bounds.items()]
        if self.reference_deg is not None:
            parts.append(f"distance 0 is at {self.reference_deg:g}°")
        return "; ".join(parts)


def fit_names(model: str, response: str, knots: int) -> tuple[str, ...]:
    """A model's parameters, with the one that places the reference ring in a distance table."""
    offset = ("a" if model == "exponential" else "d0",) if response == "distance" else ()
    return (*parameter_names(model, knots), *offset)


def natural_range(name: str) -> tuple[float, float]:
    """The values that a quantity can take at all."""
    return (-np.inf if name in ("K", "d0") else 0.0), np.inf


def checked_constraints(
    models: Sequence[str],
    data: Sequence[Observations],
    fixed: Mapping[str, float],
    bounds: Mapping[str, tuple[float | None, float | None]],
    reference_deg: float | None,
    knots: int | Sequence[float],
) -> Constraints:
    response = data[0].response
    places = _knots(knots, data) if "spline" in models else ()
    names = {
        model: [n for n in fit_names(model, response, len(places)) if not n.startswith("e_")]
        for model in models
    }
    for name in (*fixed, *bounds):
        require_choice("parameter", name, dict.fromkeys(n for own in names.values() for n in own))
    for name, value in fixed.items():
        if finite(name, value) <= natural_range(name)[0]:
            raise InputError(f"{name} must be above 0; got {value:g}.")
        if name in bounds:
            raise InputError(f"{name} is both fixed and bounded. Choose one.")
    ends = {name: _ends(name, *pair) for name, pair in bounds.items()}
    most = {name: high for name, (_, high) in ends.items()} | dict(fixed)
    if most.get("K", np.inf) <= -most.get("r_fov", np.inf):
        raise InputError(
            f"K must be above -r_fov = {-most['r_fov']:g}, or the map folds; got {most['K']:g}."
        )
    pinned = set(fixed)
    if reference_deg is not None:
        if response != "distance":
            raise InputError("reference_deg applies only to a table of distances.")
        if finite("reference_deg", reference_deg) <= 0:
            raise InputError(
                f"reference_deg must be above 0; got {reference_deg:g}. "
                "For distances from the fovea, use --fix d0=0."
            )
        if {"a", "d0"} & {*fixed, *bounds}:
            raise InputError(
                "reference_deg sets the offset, so it cannot also be fixed or bounded."
            )
        pinned |= {"a", "d0"}
    for model, own in names.items():
        if pinned >= set(own):
            raise InputError(f"Every parameter of the {model} model is fixed. Leave one free.")
    return Constraints({n: float(value) for n, value in fixed.items()}, ends, reference_deg, places)


def _ends(name: str, low: float | None, high: float | None) -> tuple[float, float]:
    least, most = natural_range(name)
    ends = (least if low is None else max(low, least), most if high is None else high)
    if not ends[0] < ends[1]:
        raise InputError(f"The bounds of {name} leave no room: {ends[0]:g} to {ends[1]:g}.")
    return ends


def _knots(knots: int | Sequence[float], data: Sequence[Observations]) -> tuple[float, ...]:
    """The same knots for every group, so that their values can be compared and averaged."""
    count = knots if isinstance(knots, int) else len(knots)
    if not 2 <= count <= MAX_KNOTS:
        raise InputError(f"A spline takes 2 to {MAX_KNOTS} knots; got {count}.")
    if isinstance(knots, int):
        inner, outer = np.median([(each.inner_deg, each.measured_deg[1]) for each in data], axis=0)
        knots = np.geomspace(inner, outer, count).tolist() if inner < outer else [0.0] * count
    if not (knots[0] >= 0 and np.all(np.diff(knots) > 0) and np.isfinite(knots[-1])):
        raise InputError(f"knots must be rising eccentricities; got {list(knots)}.")
    return tuple(map(float, knots))
