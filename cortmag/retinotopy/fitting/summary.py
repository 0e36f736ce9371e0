"""A dataset of fits in words, for a terminal or a notebook."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterator
from itertools import product

import numpy as np
import xarray as xr

from cortmag.retinotopy.fitting.collect import FAILED
from cortmag.retinotopy.radial_map import UNIDENTIFIED

# Beyond this many groups, conditions or contrasts, the rest are left to the tables.
MAX_LISTED = 6

_WIDTH = 100
_RESPONSES = {
    "distance": "eccentricity against cortical distance",
    "magnification": "linear magnification",
    "bands": "area by eccentricity band",
    "cumulative": "cumulative area",
}
_FLAGS = {
    UNIDENTIFIED: (
        "a parameter's profile interval does not close, so its value means little. The curve "
        "may still predict well inside the data."
    ),
    "adrift": "a parameter is all but free, so the fit is left out of any mean over people.",
    "at-bound": "a parameter ended on one of its bounds.",
    "no-aicc": "AICc needs a squared loss, and three more independent points than parameters.",
    "narrow-intervals": (
        "the points are not independent, so these intervals are too narrow. Use the bootstrap, "
        "or --bands for vertices without positions."
    ),
    FAILED: "there is no fit. The first reason: {reason}.",
}


def describe(fits: xr.Dataset) -> str:
    """The data, each fit or the mean over people, and every caution."""
    blocks = [_opening(fits)]
    groups = fits.sizes["group"]
    if groups <= MAX_LISTED or "condition" not in fits.dims:
        blocks += [_fit(each) for each in _listed(fits, "group")]
    if "condition" in fits.dims:
        blocks += [_mean(each) for each in _listed(fits, "condition")]
    if "contrast" in fits.dims:
        blocks += [_difference(each) for each in _listed(fits, "contrast")]
    hidden = [
        f"{fits.sizes[d]} {d}s"
        for d in ("group", "condition", "contrast")
        if fits.sizes.get(d, 0) > MAX_LISTED
    ]
    closing = [f"The tables list all {' and '.join(hidden)}."] if hidden else []
    closing += [*_comparison(fits), *_cautions(fits), *fits.attrs["notes"].splitlines()]
    blocks.append([textwrap.fill(line, _WIDTH, subsequent_indent="  ") for line in closing])
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _listed(fits: xr.Dataset, dim: str) -> Iterator[xr.Dataset]:
    for i, m in product(range(min(fits.sizes[dim], MAX_LISTED)), range(fits.sizes["model"])):
        yield fits.isel({dim: i, "model": m})


def _opening(fits: xr.Dataset) -> list[str]:
    by = f" in {fits.sizes['group']} groups" if fits.sizes["group"] > 1 else ""
    method = fits.attrs["intervals"] + (
        f" of {fits.attrs['resampled']}" if fits.attrs["intervals"] == "bootstrap" else ""
    )
    settings = [f"95 % intervals by {method}", fits.attrs["constraints"]]
    if fits.attrs["loss"] != "squared":
        settings.append("Huber's loss")
    if "sigma" in fits:
        settings.append("weighted by 1/σ")
    if "polar_span_deg" in fits:
        spans = np.unique(fits["polar_span_deg"].dropna("group"))
        settings.append(f"areas span {', '.join(f'{span:g}°' for span in spans)} of polar angle")
    response, points = _RESPONSES[fits.attrs["response"]], fits.sizes["observation"]
    lines = [
        f"{fits.attrs['source']} ({fits.attrs['origin']}): {response}, {points} points{by}",
        fits.attrs["citation"],
        "; ".join(filter(None, settings)),
    ]
    return [textwrap.fill(line, _WIDTH) for line in lines if line]


def _fit(fit: xr.Dataset) -> list[str]:
    title = (
        fit["model"].item()
        if "labels" not in fit
        else f"{fit['group'].item()}: {fit['model'].item()}"
    )
    if fit["problem"].item():
        return [f"{title} failed"]
    scores = {
        "R²": ("r_squared", ".5f"),
        "SSE": ("sse", ".5g"),
        "AICc": ("aicc", ".1f"),
        "held-out RMSE": ("cv_rmse", ".3g"),
    }
    shown = [
        f"{label} {fit[name].item():{style}}"
        for label, (name, style) in scores.items()
        if fit[name].notnull()
    ]
    remarks = np.where(fit["role"] == "fitted", "NOT IDENTIFIED", "open")
    remarks = np.where(fit["identified"], "", remarks).tolist()
    return [f"{title} ({', '.join(shown)})", *_parameters(fit, "value", "", remarks)]


def _mean(mean: xr.Dataset) -> list[str]:
    where = "" if mean["condition"].item() == "all" else f"{mean['condition'].item()}: "
    title = f"{where}{mean['model'].item()}, geometric mean of {mean['mean_people'].item()} people"
    if left_out := mean["mean_left_out"].item():
        title += f" ({left_out} left out as failed or adrift)"
    spreads = [f"SD between people {sd:.3g}" for sd in mean["between_subject_sd"].to_numpy()]
    return [title, *_parameters(mean, "mean_value", "mean_", spreads)]


def _difference(pair: xr.Dataset) -> list[str]:
    people = pair["difference_people"].item()
    title = f"{pair['contrast'].item()}: {pair['model'].item()}, within {people} people"
    return [title, *_parameters(pair, "difference", "difference_", [""] * pair.sizes["parameter"])]


def _parameters(fit: xr.Dataset, value: str, prefix: str, remarks: list[str]) -> Iterator[str]:
    names = ("parameter", "parameter_units", "role", value, prefix + "ci_low", prefix + "ci_high")
    columns = (fit[name].to_numpy() for name in names)
    for name, unit, role, number, low, high, remark in zip(*columns, remarks, strict=True):
        if np.isnan(number) or (role == "fixed" and prefix):
            continue
        interval = "fixed" if role == "fixed" else f"[{low:.4g}, {high:.4g}]"
        unit = "" if unit == "1" else unit
        yield f"  {name:<20}{number:>10.4g} {unit:<7} {interval:<22} {remark}".rstrip()


def _comparison(fits: xr.Dataset) -> Iterator[str]:
    if fits.sizes["model"] == 1:
        return
    for label, name in (("AICc", "aicc"), ("held-out error", "cv_rmse")):
        scores = fits[name].to_series().unstack("model").dropna()
        if len(scores):
            wins = scores.idxmin(axis="columns").value_counts()
            counts = [f"{model} in {n} of {len(scores)} groups" for model, n in wins.items()]
            yield f"Lowest {label}: {', '.join(counts if fits.sizes['group'] > 1 else wins.index)}."


def _cautions(fits: xr.Dataset) -> Iterator[str]:
    flags = fits["flags"].to_numpy().ravel()
    reason = next(filter(None, fits["problem"].to_numpy().ravel()), "")
    for flag, count in Counter(" ".join(flags).split()).items():
        meaning = _FLAGS.get(flag, "").format(reason=reason)
        yield f"{flag} ({count} of {len(flags)} fits): {meaning}"
