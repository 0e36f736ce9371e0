"""From each person's fit to the group's: means, spreads and differences within people."""

from __future__ import annotations

from itertools import combinations

import numpy as np
import pandas as pd
import xarray as xr

from cortmag.retinotopy.fitting.estimate import (
    CURVE_POINTS,
    STORED_SAMPLES,
    Method,
    eccentricity_grid,
)
from cortmag.retinotopy.fitting.resampling import student_factors
from cortmag.retinotopy.models import Array, make_curve
from cortmag.retinotopy.radial_map import UNIDENTIFIED

MAX_COMPARED_CONDITIONS = 100
# Leaving out more than this share of people could move the mean.
_TOLERATED_LOSS = 0.2


def summarise_people(fits: xr.Dataset, subject: str, method: Method) -> xr.Dataset:
    """The ``mean_…`` variables for each condition, and the ``difference_…`` ones between them.

    A condition is a combination of the grouping columns other than the subject.
    """
    labels = fits["labels"].to_pandas()
    others = labels.drop(columns=subject)
    codes, conditions = pd.factorize(pd.Series(list(map(tuple, others.to_numpy())), dtype=object))
    people = pd.factorize(labels[subject])[0]
    # A parameter that has drifted off to a limit says nothing, and would swamp a mean.
    usable = (fits["problem"] == "") & ~fits["flags"].str.contains("adrift")
    shape = (len(conditions), fits.sizes["model"], people.max() + 1, fits.sizes["parameter"])
    values = np.full(shape, np.nan)
    values[codes, :, people] = fits["value"].where(usable).to_numpy()

    names = list(fits["parameter"].to_numpy())
    summaries = [[_mean(each, names, method) for each in condition] for condition in values]
    mean, low, high, sd, samples = (
        np.array([[summary[i] for summary in row] for row in summaries]) for i in range(5)
    )
    counted = np.isfinite(values).any(axis=-1).sum(axis=-1)
    left_out = np.bincount(codes)[:, None] - counted
    doubtful = left_out > _TOLERATED_LOSS * (counted + left_out)
    measured = fits["measured_deg"].to_pandas().groupby(codes).median().to_numpy()
    dims = ("condition", "model", "parameter")
    summary = xr.Dataset(
        {
            "mean_value": (dims, mean),
            "mean_ci_low": (dims, low),
            "mean_ci_high": (dims, high),
            "between_subject_sd": (dims, sd),
            "mean_samples": (("condition", "model", "draw", "parameter"), samples),
            "mean_people": (dims[:2], counted),
            "mean_left_out": (dims[:2], left_out),
            "mean_flags": (dims[:2], np.where(doubtful, UNIDENTIFIED, "").astype(object)),
            "mean_measured_deg": (("condition", "end"), measured),
            "condition_of_group": ("group", codes),
        },
        {"condition": unique_names([", ".join(texts) or "all" for texts in conditions])},
    )
    summary.update(_mean_curves(fits, mean, samples, measured))
    compared = range(len(conditions) if len(conditions) <= MAX_COMPARED_CONDITIONS else 0)
    pairs = [
        (i, j)
        for i, j in combinations(compared, 2)
        if sum(a != b for a, b in zip(conditions[i], conditions[j], strict=True)) == 1
    ]
    if pairs:
        summary.update(_differences(values, pairs, summary["condition"], method))
    return summary


def unique_names(names: list[str]) -> list[str]:
    """The names, numbered where two would be the same to a file system that ignores case."""
    repeats = pd.Series(names).groupby([name.casefold() for name in names]).cumcount()
    return [f"{name}~{n + 1}" if n else name for name, n in zip(names, repeats, strict=True)]


def _resampled_means(rows: Array, method: Method) -> Array:
    """Means of people drawn with replacement, widened as Student's t is for a small group."""
    generator, n = np.random.default_rng(method.seed), len(rows)
    count = max(method.resamples, STORED_SAMPLES)
    shares = generator.multinomial(n, np.full(n, 1 / n), count) / n
    mean = rows.mean(axis=0)
    deviations = shares @ (rows - mean) * np.sqrt(n / (n - 1))
    return np.asarray(mean + deviations * student_factors(n - 1, count, generator))


@np.errstate(all="ignore")
def _mean(values: Array, names: list[str], method: Method) -> tuple[Array, ...]:
    """The geometric mean over people, its interval, their SD, and samples of the mean.

    K is averaged as r_fov + K, so that the mean is a valid map, and d0 as it is.
    """
    rows = values[np.isfinite(values).any(axis=1)]
    if len(rows) < 2:
        nothing = np.full(len(names), np.nan)
        return nothing, nothing, nothing, nothing, np.tile(nothing, (STORED_SAMPLES, 1))
    is_offset, is_k, is_r_fov = (np.array(names) == name for name in ("d0", "K", "r_fov"))

    def floor(table: Array) -> Array:
        return np.where(is_k, -table[:, is_r_fov].sum(axis=1, keepdims=True), 0)

    logs = np.where(is_offset, rows, np.log(rows - floor(rows)))
    means = np.vstack([logs.mean(axis=0), _resampled_means(logs, method)])
    sizes = np.exp(np.clip(means, -20, 20))
    # What is the same for everyone, such as a fixed value or a knot, must stay exactly that.
    shared = np.ptp(rows, axis=0) == 0
    means = np.where(shared, rows[0], np.where(is_offset, means, sizes + floor(sizes)))
    low, high = np.percentile(means[1:], [2.5, 97.5], axis=0)
    return means[0], low, high, rows.std(axis=0, ddof=1), means[1 : STORED_SAMPLES + 1]


@np.errstate(all="ignore")
def _mean_curves(fits: xr.Dataset, mean: Array, samples: Array, measured: Array) -> xr.Dataset:
    """The magnification of each mean map, with its 95 % band."""
    names, models = fits["parameter"].to_numpy(), fits["model"].to_numpy()
    in_model = (fits["role"] != "").to_numpy()
    grids = np.array([eccentricity_grid(*ends) for ends in measured])
    curves = np.full((3, *mean.shape[:2], CURVE_POINTS), np.nan)
    for c, m in np.argwhere(np.isfinite(mean).any(axis=-1)):
        rows = np.vstack([mean[c, m], samples[c, m]])[:, in_model[m]]
        sets = (dict(zip(names[in_model[m]], row, strict=True)) for row in rows)
        cloud = np.array([make_curve(models[m], each).magnification(grids[c]) for each in sets])
        curves[:, c, m] = [cloud[0], *np.percentile(cloud[1:], [2.5, 97.5], axis=0)]
    variables = {
        f"mean_magnification{end}": (("condition", "model", "point"), curve, {"units": "mm/deg"})
        for end, curve in zip(("", "_low", "_high"), curves, strict=True)
    }
    return xr.Dataset(variables).assign(
        mean_eccentricity=(("condition", "point"), grids, {"units": "deg"})
    )


def _differences(
    values: Array, pairs: list[tuple[int, int]], conditions: xr.DataArray, method: Method
) -> xr.Dataset:
    table = np.full((3, len(pairs), values.shape[1], values.shape[3]), np.nan)
    counted = np.zeros(table.shape[1:3], dtype=int)
    for pair, (first, second) in enumerate(pairs):
        for model, differences in enumerate(values[first] - values[second]):
            rows = differences[np.isfinite(differences).any(axis=1)]
            counted[pair, model] = len(rows)
            if len(rows) > 1:
                interval = np.percentile(_resampled_means(rows, method), [2.5, 97.5], axis=0)
                table[:, pair, model] = [rows.mean(axis=0), *interval]
    dims, names = ("contrast", "model", "parameter"), conditions.to_numpy()
    return xr.Dataset(
        {
            "difference": (dims, table[0]),
            "difference_ci_low": (dims, table[1]),
            "difference_ci_high": (dims, table[2]),
            "difference_people": (dims[:2], counted),
        },
        {"contrast": [f"{names[first]} minus {names[second]}" for first, second in pairs]},
    )
