"""Everything that is reported about one model on one group's data."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from cortmag.errors import InputError
from cortmag.retinotopy.fitting.constraints import natural_range
from cortmag.retinotopy.fitting.observations import Observations
from cortmag.retinotopy.fitting.problem import Problem, Values, descend, jacobian
from cortmag.retinotopy.fitting.profile import RATIO, Profile
from cortmag.retinotopy.fitting.resampling import pools_people, resample
from cortmag.retinotopy.fitting.search import Solution, solve
from cortmag.retinotopy.models import Array, checked_parameters, make_curve
from cortmag.retinotopy.radial_map import UNIDENTIFIED
from cortmag.retinotopy.uncertainty import to_logs

INTERVALS = ("profile", "bootstrap", "covariance")
OFFSETS = ("a", "d0")
CURVE_POINTS = 48
STORED_SAMPLES = 200
FOLDS = 10


@dataclass(frozen=True)
class Method:
    """How to fit, and how to find intervals."""

    intervals: str
    robust: bool
    resamples: int
    seed: int


@dataclass(frozen=True)
class Estimate:
    """One fit. Arrays by parameter follow `names`; curves have rows for value, low and high."""

    names: tuple[str, ...]
    roles: tuple[str, ...]
    value: Array
    interval: Array
    standard_error: Array
    identified: list[bool]
    log_covariance: Array
    samples: Array | None
    fitted: Array
    curve: Array
    magnification: Array
    scores: dict[str, float]
    flags: tuple[str, ...]


def eccentricity_grid(low: float, high: float) -> Array:
    """Eccentricities that lie closer together near the fovea, where curves bend."""
    return np.geomspace(low + 0.5, high + 0.5, CURVE_POINTS) - 0.5


def curve_grids(data: Observations) -> tuple[Array, Array]:
    """Where the fitted response and the magnification are tabulated."""
    eccentricity = eccentricity_grid(*data.measured_deg)
    if data.response == "distance":
        return np.linspace(data.x.min(), data.x.max(), CURVE_POINTS), eccentricity
    return eccentricity, eccentricity


def refuse_unfittable(problem: Problem) -> None:
    """Name what makes a fit impossible, before trying it."""
    data, needed = problem.data, len(problem.free)
    distinct = len(set(zip(data.lower, data.x, strict=True)))
    if len(data.x) <= needed or distinct < needed:
        raise InputError(
            f"it has {len(data.x)} points at {distinct} places, and {needed} free parameters need "
            f"{needed + 1} points at {needed} places. Add points, or fix a parameter with --fix"
        )
    if not data.observed.any() or not data.eccentricity.any():
        raise InputError("its measurements are all zero")
    if data.response == "distance" and not np.cov(data.x, data.observed)[0, 1] > 0:
        raise InputError(
            "its eccentricity does not rise with distance. Distance must grow away from the fovea"
        )


@np.errstate(all="ignore")  # Trial steps overflow; `Problem.terms` turns that into a high loss.
def estimate(problem: Problem, method: Method) -> Estimate:
    """Fit, and find intervals, curves and scores. Raises InputError for a fit that fails."""
    refuse_unfittable(problem)
    data, best = problem.data, solve(problem, method.robust)
    values = problem.clipped(problem.values(best.point))
    checked_parameters(problem.model, {n: v for n, v in values.items() if n not in OFFSETS})
    names = (*problem.names, RATIO)
    roles = tuple(
        "fitted" if name in problem.free else "fixed" if name in problem.fixed else "derived"
        for name in names
    )
    mapped = tuple(name for name in problem.free if name not in OFFSETS)
    x, eccentricity = curve_grids(data)
    sections = np.cumsum([len(names), len(x), len(eccentricity)])

    def reported(at: Values) -> Array:
        # The ratio and M go in as logarithms, on which their errors are nearly symmetric.
        log_m = np.log(make_curve(problem.model, at).magnification(eccentricity))
        quantities = [*(at[name] for name in problem.names), np.log(problem.ratio(at))]
        return np.concatenate([quantities, problem.predict(at, x), log_m, to_logs(mapped, at)])

    centre, fitted, samples = reported(values), problem.predict(values), None
    if method.intervals == "bootstrap":
        generator = np.random.default_rng(method.seed)
        refits = (
            descend(problem.residuals, best.point, observed, tolerance=1e-4)
            for observed in resample(data, fitted, best.leverage, method.resamples, generator)
        )
        cloud = np.stack([reported(problem.clipped(problem.values(point))) for point in refits])
        low, high = np.nanpercentile(cloud, [2.5, 97.5], axis=0)
        root = (cloud - cloud.mean(axis=0)).T / np.sqrt(len(cloud) - 1)
        samples = cloud[:STORED_SAMPLES, : len(names)].copy()
        samples[:, -1] = np.exp(samples[:, -1])
    else:
        root = jacobian(lambda point: reported(problem.values(point)), best.point) @ best.root
        low, high = centre + best.critical * np.outer([-1, 1], np.linalg.norm(root, axis=1))
    table, curve, log_m, _ = np.split(np.stack([centre, low, high]), sections, axis=1)
    table[:, -1] = np.exp(table[:, -1])
    table[0, -1] = table[0, -1].round(12)  # So that equal ratios compare equal between groups.
    error = np.linalg.norm(root[: len(names)], axis=1) * [*np.ones(len(names) - 1), table[0, -1]]
    identified = _close_intervals(problem, best, names, method.intervals == "profile", table[1:])
    log_covariance = np.full((len(names), len(names)), np.nan)
    where = [names.index(name) for name in mapped]
    log_covariance[np.ix_(where, where)] = root[sections[-1] :] @ root[sections[-1] :].T

    scores = _scores(problem, best, fitted, method.robust)
    flags = {
        UNIDENTIFIED: not all(identified[names.index(name)] for name in problem.free),
        "adrift": best.adrift,
        "at-bound": any(np.isclose(values[n], b).any() for n, b in problem.bounds.items()),
        "no-aicc": np.isnan(scores["aicc"]),
        "narrow-intervals": samples is None
        and (data.response == "cumulative" or pools_people(data)),
    }
    return Estimate(
        names=names,
        roles=roles,
        value=table[0],
        interval=table[1:],
        standard_error=error,
        identified=identified,
        log_covariance=log_covariance,
        samples=samples,
        fitted=fitted,
        curve=curve,
        magnification=np.exp(log_m),
        scores=scores,
        flags=tuple(flag for flag, raised in flags.items() if raised),
    )


def _close_intervals(
    problem: Problem, best: Solution, names: tuple[str, ...], by_profile: bool, intervals: Array
) -> list[bool]:
    """Whether each quantity's profile closes on both sides. Corrects `intervals` to agree."""
    closed = dict.fromkeys(names, True)
    for name in sorted(set(names) - set(problem.fixed), key=lambda name: name not in problem.free):
        interval = intervals[:, names.index(name)]
        limits = problem.bounds.get(name, natural_range(name))
        # An interval that leaves the possible values shows that only the profile can be trusted.
        precise = [by_profile or not limits[0] < end < limits[1] for end in interval]
        # What is derived from identified parameters is identified too.
        if any(precise) or name in problem.free or not all(closed[n] for n in problem.free):
            profile = Profile(problem, best, name)
            for i, side in enumerate((-1, 1)):
                end = profile.end(side, precise[i])
                closed[name] &= end.closed
                if precise[i] or not end.closed:
                    interval[i] = end.value
    return list(closed.values())


def _scores(problem: Problem, best: Solution, fitted: Array, robust: bool) -> dict[str, float]:
    data = problem.data
    weights, n = data.sigma**-2, len(fitted)
    sse = float(weights @ (data.observed - fitted) ** 2)
    total = float(weights @ (data.observed - np.average(data.observed, weights=weights)) ** 2)
    # Neither AICc nor held-out error means anything when each point contains the one before.
    independent = data.response != "cumulative"
    k = len(problem.free) + 1  # The variance is estimated too.
    has_aicc = independent and not robust and n > k + 1
    return {
        "sse": sse,
        "r_squared": 1 - sse / total if total else np.nan,
        "aicc": n * np.log(max(sse, 1e-300) / n) + 2 * k * n / (n - k - 1) if has_aicc else np.nan,
        "cv_rmse": _held_out_error(problem, best) if independent and best.dof > 1 else np.nan,
        "dof": best.dof,
    }


def _held_out_error(problem: Problem, best: Solution) -> float:
    """The root mean square error on points left out of the fit, or on people if it pools them."""
    data = problem.data
    ranks = np.argsort(np.lexsort((data.observed, data.lower, data.x)))
    folds = (data.people if data.people is not None and pools_people(data) else ranks) % FOLDS
    errors = np.empty_like(data.x)
    for fold in np.unique(folds):
        point = descend(problem.residuals, best.point, None, folds != fold)
        errors[folds == fold] = problem.errors(problem.values(point))[folds == fold]
    return float(np.sqrt(np.mean(errors**2)))
