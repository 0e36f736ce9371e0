"""From pRF maps on cortical surfaces to a table that can be fitted."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from cortmag.errors import InputError, require_choice
from cortmag.retinotopy.models import Array, finite
from cortmag.retinotopy.surfaces.files import Source
from cortmag.retinotopy.surfaces.hemispheres import find_hemispheres
from cortmag.retinotopy.surfaces.tabulate import REACH_MM, Options, tabulate
from cortmag.retinotopy.surfaces.visual_field import ANGLE_CONVENTIONS
from cortmag.retinotopy.tables import columns
from cortmag.retinotopy.tables.bands import checked_edges
from cortmag.retinotopy.tables.reader import read_table
from cortmag.storage import PathLike

_DEFAULT_BANDS = 8


def measure(
    surface: PathLike | None = None,
    *,
    pial: PathLike | None = None,
    eccentricity: Source | None = None,
    x: Source | None = None,
    y: Source | None = None,
    angle: Source | None = None,
    r2: Source | None = None,
    labels: Source | None = None,
    manifest: PathLike | None = None,
    region: str | int | Sequence[str | int] = (),
    min_r2: float | None = None,
    ecc_range: tuple[float, float] | None = None,
    bands: Sequence[float] | None = None,
    wedges: Mapping[str, tuple[float, float]] | None = None,
    angle_convention: str | None = None,
    angle_unit: str = "deg",
    deg_per_unit: float = 1.0,
    fill: bool = False,
    per_vertex: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> xr.Dataset:
    """Measure cortical area by eccentricity, in one hemisphere or many.

    Any path may hold placeholders, as in ``"{subject}/surf/{hemisphere}.white"``. Every match is
    measured, and each placeholder becomes a column. A file of several arrays takes the name or
    number of one after a colon, as in ``"results.mat:ecc"``.

    Parameters
    ----------
    surface, pial
        FreeSurfer or GIFTI meshes. Areas are taken midway between them, or on `surface` alone.
    eccentricity, x, y, angle, r2
        Files or arrays with a value for each vertex. Give `eccentricity`, or `x` and `y`.
    labels
        A label or annot file, or a label for each vertex.
    manifest
        A table with a row for each hemisphere. Columns named like the inputs above hold paths,
        relative to the table; the others label the hemisphere.
    region
        The labels to measure, each as "1", "V1_exvivo" or "V1=1,2". A mask needs none.
    min_r2
        The least variance explained of a good vertex, in the unit of `r2`.
    ecc_range, bands
        The eccentricities that the stimulus covered, which are cut into eight bands; or the
        bands' edges. A band includes only its lower edge.
    wedges
        Named ranges of polar angle, in degrees from the upper vertical meridian (0) through the
        horizontal (90) to the lower (180).
    angle_convention, angle_unit
        How `angle` is given: such as "counterclockwise-from-right" or "clockwise-from-up", in
        "deg" or "rad".
    deg_per_unit
        Converts `eccentricity`, `x` and `y` to degrees, if they are in pixels.
    fill
        Give each poor vertex the position of the nearest good one, so that its area counts.
    per_vertex
        Return a row for each vertex in place of bands, to fit the cumulative area.
    progress
        Called with the number of hemispheres done and their total.

    Returns
    -------
    xarray.Dataset
        A table for `fit`. Bands have ``poor_area_mm2`` and ``poor_share``: the area of poor
        vertices, which is lost unless `fill` is set. ``attrs["notes"]`` sums that up.

    Examples
    --------
    >>> import tempfile
    >>> from cortmag.retinotopy.surfaces.synthetic import synthetic_hemisphere
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     inputs = synthetic_hemisphere().write_freesurfer(folder, "lh")
    ...     table = measure(**inputs, min_r2=0.1, bands=[1, 2, 4, 8])
    >>> table.ecc_max_deg.values
    array([2., 4., 8.])
    """
    require_choice("angle unit", angle_unit, ("deg", "rad"))
    if angle_convention is not None:
        require_choice("angle convention", angle_convention, ANGLE_CONVENTIONS)
    if finite("deg_per_unit", deg_per_unit) <= 0:
        raise InputError(f"deg_per_unit must be above 0; got {deg_per_unit:g}.")
    for name, (start, end) in (wedges or {}).items():
        if not (name and 0 <= start < end <= 180):
            raise InputError(
                f'The wedge "{name}" runs from {start:g} to {end:g}. A wedge has a name, and rises '
                "within 0 (the upper meridian) to 180 (the lower)."
            )
    options = Options(
        regions=[str(each) for each in ([region] if isinstance(region, str | int) else region)],
        edges=_edges(ecc_range, bands),
        min_r2=min_r2,
        wedges=wedges or {},
        angle_convention=angle_convention,
        angle_unit=angle_unit,
        deg_per_unit=deg_per_unit,
        fill=fill,
        per_vertex=per_vertex,
    )
    given = {"surface": surface, "pial": pial, "eccentricity": eccentricity, "x": x, "y": y}
    hemispheres = find_hemispheres(given | {"angle": angle, "r2": r2, "labels": labels}, manifest)
    _check_inputs(hemispheres[0].inputs, options)

    parts: list[tuple[pd.DataFrame, float]] = []
    for done, hemisphere in enumerate(hemispheres, 1):
        parts += tabulate(hemisphere, options)
        if progress:
            progress(done, len(hemispheres))
    rows = pd.concat([rows for rows, _ in parts], ignore_index=True)
    notes = _poor_area_notes(rows, sum(unplaced for _, unplaced in parts) / len(parts), options)
    if "pial" not in hemispheres[0].inputs:
        notes.append("Areas are those of the one surface given. For mid-grey, give white and pial.")
    if per_vertex:
        rows = rows[~rows["poor"] | fill].drop(columns="poor").reset_index(drop=True)
    rows.attrs = {"source": "surfaces", "notes": "\n".join(notes)}
    return read_table(rows, kind="vertices" if per_vertex else "bands")


def _edges(ecc_range: tuple[float, float] | None, bands: Sequence[float] | None) -> Array:
    if ecc_range is not None and not 0 <= ecc_range[0] < ecc_range[1] < np.inf:
        raise InputError(f"ecc_range must rise from 0 or above, as in 0.5:8; got {ecc_range}.")
    if bands is not None:
        edges = checked_edges(bands)
        if ecc_range is not None and (edges[0] < ecc_range[0] or edges[-1] > ecc_range[1]):
            raise InputError(
                f"bands reach outside ecc_range {ecc_range}, where nothing was measured."
            )
        return edges
    if ecc_range is None:
        raise InputError(
            "Give the eccentricities that the stimulus covered, as in --ecc-range 0.5:8, or the "
            "edges of the bands, as in --bands 0.5,1,2,4,8. Estimates beyond it are biased."
        )
    # About equal widths on the cortex, where distance grows as log(e + 1).
    low, high = ecc_range
    inner = (np.geomspace(low + 1, high + 1, _DEFAULT_BANDS + 1)[1:-1] - 1).round(2)
    return np.unique(np.clip([low, *inner, high], low, high))


def _check_inputs(inputs: Collection[str], options: Options) -> None:
    has_xy = "x" in inputs and "y" in inputs
    needs = {
        "Give --surface: the white surface with --pial, or the mid-thickness one.": "surface"
        in inputs,
        "Give --labels: a label, annot or mask that says where the region is.": "labels" in inputs,
        "Give either --eccentricity, or both --x and --y.": (
            has_xy != ("eccentricity" in inputs) and ("x" in inputs) == ("y" in inputs)
        ),
        "Give --r2 and --min-r2 together.": ("r2" in inputs) == (options.min_r2 is not None),
        "Wedges need --x and --y, or --angle with its --angle-convention.": (
            not options.wedges or has_xy or ("angle" in inputs and bool(options.angle_convention))
        ),
    }
    for message, is_met in needs.items():
        if not is_met:
            raise InputError(message)


def _poor_area_notes(rows: pd.DataFrame, unplaced: float, options: Options) -> list[str]:
    area = rows[columns.AREA]
    if options.per_vertex:
        band = np.digitize(rows[columns.ECCENTRICITY], options.edges) - 1
        poor, whole = area * rows["poor"], area
    else:
        band = np.searchsorted(options.edges, rows[columns.ECC_MIN])
        poor, whole = rows["poor_area_mm2"], area + rows["poor_area_mm2"] * (not options.fill)
    notes = []
    if poor.any():
        shares = (poor.groupby(band).sum() / whole.groupby(band).sum()).dropna()
        listed = ", ".join(
            f"{options.edges[i]:g}–{options.edges[i + 1]:g}° {share:.1%}"
            for i, share in shares.items()
        )
        fate = (
            "It was kept, at the eccentricity of the nearest good vertex."
            if options.fill
            else "It was removed, which lowers the magnification; --fill keeps it."
        )
        notes.append(
            f"Share of area that is below the threshold or has no estimate: {listed}. {fate}"
        )
    if unplaced:
        notes.append(
            f"Per region, {unplaced:.0f} mm² of poor vertices form gaps over {2 * REACH_MM:g} mm "
            "wide. Those are taken to lie beyond the stimulus, and count in no band."
        )
    return notes
