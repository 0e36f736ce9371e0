"""A dataset of fits as flat tables, for spreadsheets and for reading."""

from __future__ import annotations

import pandas as pd
import xarray as xr

from cortmag.retinotopy.fitting.export import condition_labels, group_labels

_FITS = (
    *("value", "ci_low", "ci_high", "standard_error", "parameter_units", "role", "identified"),
    *(
        "r_squared",
        "sse",
        "n",
        "aicc",
        "delta_aicc",
        "cv_rmse",
        "polar_span_deg",
        "flags",
        "problem",
    ),
)
_MEANS = (
    *("mean_value", "mean_ci_low", "mean_ci_high", "between_subject_sd", "parameter_units", "role"),
    *("mean_people", "mean_left_out", "mean_flags"),
)
_DIFFERENCES = (
    *("difference", "difference_ci_low", "difference_ci_high", "parameter_units", "role"),
    "difference_people",
)


def fits_frame(fits: xr.Dataset) -> pd.DataFrame:
    """One row for each group, model and parameter."""
    frame = _flatten(fits, "group", _FITS).assign(
        intervals=fits.attrs["intervals"], origin=fits.attrs["origin"]
    )
    return _labelled(frame, group_labels(fits))


def means_frame(fits: xr.Dataset) -> pd.DataFrame:
    """One row for each condition, model and parameter."""
    frame = _flatten(fits, "condition", _MEANS).assign(origin=fits.attrs["origin"])
    frame = frame.rename(columns=lambda name: name.removeprefix("mean_"))
    return _labelled(frame, condition_labels(fits))


def differences_frame(fits: xr.Dataset) -> pd.DataFrame:
    """One row for each pair of conditions, model and parameter that can differ."""
    frame = _flatten(fits, "contrast", _DIFFERENCES).assign(origin=fits.attrs["origin"])
    frame = frame[frame["role"] != "fixed"].rename(columns=lambda n: n.removeprefix("difference_"))
    return _labelled(frame, [{"contrast": name} for name in fits["contrast"].to_numpy()])


def residuals_frame(fits: xr.Dataset) -> pd.DataFrame:
    """One row for each model and observation."""
    names = [n for n in ("x_low", "x", "observed", "sigma", "fitted", "residual") if n in fits]
    frame = fits[names].to_dataframe(["model", "observation"]).reset_index("model")
    frame = frame.set_index("group_of_observation")[["model", *names]]
    units = {name: f"{name} ({fits[name].attrs['units']})" for name in names}
    return _labelled(
        frame.rename(columns=units).assign(origin=fits.attrs["origin"]), group_labels(fits)
    )


def _flatten(fits: xr.Dataset, dim: str, variables: tuple[str, ...]) -> pd.DataFrame:
    names = [name for name in variables if name in fits.variables]
    table = fits.drop_vars(dim).reset_coords()[names].to_dataframe([dim, "model", "parameter"])
    table = table[table["role"] != ""].reset_index(["model", "parameter"])
    return table.rename(columns={"parameter_units": "units"})


def _labelled(frame: pd.DataFrame, labels: list[dict[str, str]]) -> pd.DataFrame:
    """The frame, whose index counts groups, behind the columns that name them."""
    front = pd.DataFrame(labels, range(len(labels))).loc[frame.index]
    front = front.rename(columns=lambda name: f"by_{name}" if name in frame else name)
    return pd.concat([front.reset_index(drop=True), frame.reset_index(drop=True)], axis="columns")
