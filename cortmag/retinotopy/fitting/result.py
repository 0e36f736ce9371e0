"""What a fit gives back, and the files it is kept in."""

from __future__ import annotations

import html
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd
import xarray as xr

from cortmag import storage
from cortmag.errors import InputError, require_choice
from cortmag.retinotopy.fitting import frames
from cortmag.retinotopy.fitting.export import Entry, build_map, entries, group_labels
from cortmag.retinotopy.fitting.summary import describe
from cortmag.retinotopy.radial_map import RadialMap
from cortmag.storage import PathLike, as_path

FORMAT_VERSION = 1

_DATASET = "fits.nc"
# Each table, with the dimension that it needs.
_TABLES = {
    "fits.csv": ("group", frames.fits_frame),
    "residuals.csv": ("observation", frames.residuals_frame),
    "means.csv": ("condition", frames.means_frame),
    "differences.csv": ("contrast", frames.differences_frame),
}


@dataclass(frozen=True, repr=False, eq=False)
class FitResult:
    """Fits of one or more models to each group of a table. Printing it gives a summary.

    Attributes
    ----------
    dataset
        Every number, along ``group``, ``model`` and ``parameter``.

    Examples
    --------
    >>> from cortmag.retinotopy import fit
    >>> result = fit("qiu2006-reconstructed", "linear-quadratic")
    >>> result.to_dataframe().set_index("parameter").value[["r_fov", "K"]].round(2).tolist()
    [15.2, -7.73]
    >>> result.radial_map().origin
    'reconstructed'
    """

    dataset: xr.Dataset

    @classmethod
    def load(cls, path: PathLike) -> FitResult:
        """Read a fits.nc, or the folder that holds one."""
        file = as_path(path) / _DATASET if as_path(path).is_dir() else path
        return cls(storage.read_netcdf(file, "fits", FORMAT_VERSION))

    def save(self, folder: PathLike, *, draws: int = 0, overwrite: bool = False) -> None:
        """Write fits.nc, the CSV tables, and every map as maps/*.json.

        `draws` adds that many draws from each map's uncertainty, where it has any, as
        draws/*.json. Overwriting removes the earlier fit's maps and no other files.
        """
        folder = as_path(folder)
        refuse_earlier_fit(folder, overwrite)
        maps = {entry.stem: build_map(self.dataset, entry) for entry in self._entries}
        files = {folder / "maps" / f"{stem}.json": radial_map for stem, radial_map in maps.items()}
        for stem, radial_map in maps.items():
            if draws and radial_map.uncertainty and radial_map.uncertainty.can_draw:
                for number, draw in enumerate(
                    radial_map.draws(draws, int(self.dataset.attrs["seed"])), 1
                ):
                    files[folder / "draws" / f"{stem}_draw{number}.json"] = draw
        for path in files:
            storage.refuse_existing(path, overwrite)
        stale = _files_of_fit(folder) - {*files, folder / _DATASET}
        storage.write_netcdf(folder / _DATASET, self.dataset)
        for name, (dim, frame) in _TABLES.items():
            if dim in self.dataset.dims:
                storage.write_csv(folder / name, frame(self.dataset))
                stale.discard(folder / name)
        for path, radial_map in files.items():
            storage.write_json(path, radial_map.to_dict())
        for path in stale:
            path.unlink(missing_ok=True)

    def to_dataframe(self) -> pd.DataFrame:
        """One row for each group, model and parameter, as in fits.csv."""
        return frames.fits_frame(self.dataset)

    def radial_map(self, model: str | None = None, **group: str) -> RadialMap:
        """The map of one fit, such as ``radial_map("spline", subject="007")``.

        Leave out the subject for the mean over people, and the model if only one was fitted.
        """
        models = self.dataset["model"].to_numpy().tolist()
        if model is None and len(models) > 1:
            raise InputError(f"Name the model whose map you want: {', '.join(models)}.")
        model = model or models[0]
        require_choice("fitted model", model, models)
        labels = pd.DataFrame(group_labels(self.dataset))
        group = {column: str(text) for column, text in group.items()}
        for column, text in group.items():
            require_choice("grouping column", column, list(labels) or ["(none)"])
            require_choice(column, text, labels[column].unique().tolist())
        wants_mean = (
            "condition" in self.dataset.dims and self.dataset.attrs["subject_column"] not in group
        )
        for column in (
            set(labels) - set(group) - {self.dataset.attrs["subject_column"] * wants_mean}
        ):
            if labels[column].nunique() > 1:
                raise InputError(f'Say which {column}, as in {column}="{labels[column][0]}".')
        for entry in self._entries:
            if (entry.model, entry.is_mean) == (
                model,
                wants_mean,
            ) and group.items() <= entry.labels.items():
                return build_map(self.dataset, entry)
        whose = ", ".join(group.values()) or "the mean over people"
        raise InputError(f"There is no {model} fit for {whose}. Print the result to see why.")

    def radial_maps(self) -> list[RadialMap]:
        """The map of every fit that succeeded, then the means over people."""
        return [build_map(self.dataset, entry) for entry in self._entries]

    @cached_property
    def _entries(self) -> list[Entry]:
        return entries(self.dataset)

    def __repr__(self) -> str:
        return describe(self.dataset)

    def _repr_html_(self) -> str:
        return f'<pre class="tex2jax_ignore mathjax_ignore">{html.escape(repr(self))}</pre>'


def refuse_earlier_fit(folder: Path, overwrite: bool) -> None:
    """Stop if saving a fit in `folder` would replace other work."""
    if folder.exists() and not folder.is_dir():
        raise InputError(
            f"{folder} is a file, and a fit is saved in a folder. Choose another name."
        )
    for name in (_DATASET, *_TABLES):
        storage.refuse_existing(folder / name, overwrite)


def _files_of_fit(folder: Path) -> set[Path]:
    """The files that an earlier fit left in `folder`."""
    try:
        earlier = FitResult.load(folder / _DATASET)
    except InputError:
        return set()
    stems = {entry.stem for entry in entries(earlier.dataset)}
    tables = [folder / name for name, (dim, _) in _TABLES.items() if dim in earlier.dataset.dims]
    maps = [path for path in folder.glob("maps/*.json") if path.stem in stems]
    draws = [
        path for path in folder.glob("draws/*.json") if path.stem.rpartition("_draw")[0] in stems
    ]
    return {*tables, *maps, *draws}
