"""One hemisphere's files as rows of bands or of vertices."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cortmag.errors import InputError
from cortmag.retinotopy.models import Array
from cortmag.retinotopy.surfaces import files, visual_field
from cortmag.retinotopy.surfaces.hemispheres import Hemisphere, fill_in
from cortmag.retinotopy.surfaces.mesh import Mask, nearest_good, vertex_areas
from cortmag.retinotopy.surfaces.regions import select_regions
from cortmag.retinotopy.tables import columns
from cortmag.retinotopy.tables.bands import area_between

# Poor cortex that reaches further than this from any good vertex lies beyond the stimulus.
REACH_MM = 5.0


@dataclass(frozen=True)
class Options:
    """How to measure, the same for every hemisphere."""

    regions: Sequence[str]
    edges: Array
    min_r2: float | None
    wedges: Mapping[str, tuple[float, float]]
    angle_convention: str | None
    angle_unit: str
    deg_per_unit: float
    fill: bool
    per_vertex: bool


@dataclass(frozen=True)
class Cortex:
    """A mesh and its maps. `good` marks the vertices whose pRF can be trusted."""

    points: Array
    faces: files.Faces
    area: Array
    eccentricity: Array
    good: Mask


def tabulate(hemisphere: Hemisphere, options: Options) -> Iterator[tuple[pd.DataFrame, float]]:
    """For each region: its rows, and the area that no good vertex lies near enough to place."""
    inputs = hemisphere.inputs
    points, faces = _mid_grey(inputs)

    def read(name: str) -> Array:
        return files.read_values(inputs[name], len(points), name)

    def named(name: str) -> str:
        return str(inputs[name]) if files.is_path(inputs[name]) else name

    from_xy = "x" in inputs
    position = read("x") + 1j * read("y") if from_xy else None
    eccentricity = options.deg_per_unit * (
        read("eccentricity") if position is None else abs(position)
    )
    ecc_name = named("x" if from_xy else "eccentricity")
    # Software writes 0 where it fitted nothing, and no fit lands on exactly 0 twice.
    is_blank = (eccentricity == 0) & (np.count_nonzero(eccentricity == 0) > 1)
    good = np.isfinite(eccentricity) & ~is_blank
    if options.min_r2 is not None:
        r2 = read("r2")
        visual_field.check_threshold(r2, options.min_r2, named("r2"))
        good &= r2 >= options.min_r2
    angle = None
    if options.wedges:
        angle = read("angle") if position is None else np.degrees(np.angle(position))
        good &= np.isfinite(angle)

    codes, names = files.read_labels(inputs["labels"], len(points))
    wanted = [fill_in(text, hemisphere.labels) for text in options.regions]
    cortex = Cortex(points, faces, vertex_areas(points, faces), eccentricity, good)
    for name, region in select_regions(codes, names, wanted, named("labels")).items():
        trusted = region & good
        if not trusted.any():
            raise InputError(
                f"{ecc_name} has no usable vertex in region {name}. Check it, and --min-r2."
            )
        visual_field.check_eccentricity(eccentricity[trusted], ecc_name, options.edges[-1])
        polar = None
        if angle is not None:
            standard = angle
            if options.angle_convention is not None and not from_xy:
                standard = visual_field.standard_angle(
                    angle,
                    angle[trusted],
                    options.angle_convention,
                    options.angle_unit,
                    named("angle"),
                )
                visual_field.check_hemifield(standard[trusted], named("angle"))
            polar = visual_field.from_upper_meridian(standard)
        rows, unplaced = _region_rows(cortex, region, polar, options)
        yield _behind({**hemisphere.labels, "region": name}, rows), unplaced


def _mid_grey(inputs: Mapping[str, Any]) -> tuple[Array, files.Faces]:
    points, faces = files.read_mesh(inputs["surface"])
    if "pial" not in inputs:
        return points, faces
    outer, outer_faces = files.read_mesh(inputs["pial"])
    if outer.shape != points.shape or not np.array_equal(faces, outer_faces):
        raise InputError(
            f"{inputs['surface']} ({len(points):,} vertices) and {inputs['pial']} ({len(outer):,}) "
            "are not the same mesh. Give the white and pial surfaces of one hemisphere."
        )
    gap = np.median(np.linalg.norm(outer - points, axis=1))
    if gap > 8:
        raise InputError(
            f"{inputs['surface']} and {inputs['pial']} lie {gap:.0f} mm apart, which is no "
            "cortical thickness. Give the white and pial surfaces of one hemisphere."
        )
    return (points + outer) / 2, faces


def _region_rows(
    cortex: Cortex, region: Mask, polar: Array | None, options: Options
) -> tuple[pd.DataFrame, float]:
    # A poor vertex's own estimate is noise, so its neighbour says which band lost its area.
    good = region & cortex.good & (cortex.eccentricity >= 0)
    source = nearest_good(cortex.points, cortex.faces, region, good, REACH_MM)
    index = np.flatnonzero(region & (source >= 0))
    vertices = pd.DataFrame(
        {
            "vertex": index,
            columns.ECCENTRICITY: cortex.eccentricity[source[index]],
            columns.AREA: cortex.area[index],
            **dict(zip(columns.POSITION, cortex.points[index].T.round(3), strict=True)),
            "poor": ~good[index],
        }
    )
    in_range = vertices[columns.ECCENTRICITY].between(*options.edges[[0, -1]], inclusive="left")
    parts = []
    for wedge, (start, end) in (options.wedges or {"": (0, 180)}).items():
        inside = in_range
        if polar is not None:
            # The last wedge includes the lower meridian itself.
            own = polar[source[index]]
            inside = in_range & (own >= start) & ((own < end) | (end == 180))
        own_rows = vertices[inside].assign(**{columns.SPAN: float(end - start)})
        rows = own_rows if options.per_vertex else _bands(own_rows, end - start, options)
        parts.append(_behind({"wedge": wedge} if wedge else {}, rows))
    return pd.concat(parts), float(cortex.area[region & (source < 0)].sum())


def _bands(vertices: pd.DataFrame, span_deg: float, options: Options) -> pd.DataFrame:
    edges, poor, area = options.edges, vertices["poor"], vertices[columns.AREA]

    def per_band(weights: pd.Series) -> Array:
        eccentricity = vertices[columns.ECCENTRICITY].to_numpy()
        return area_between(eccentricity, weights.to_numpy(float), edges[:-1], edges[1:])

    counted = ~poor | options.fill
    kept, lost, whole = per_band(area * counted), per_band(area * poor), per_band(area)
    return pd.DataFrame(
        {
            columns.ECC_MIN: edges[:-1],
            columns.ECC_MAX: edges[1:],
            columns.AREA: kept,
            columns.SPAN: float(span_deg),
            "n_vertices": per_band(counted).astype(int),
            columns.MAGNIFICATION: np.sqrt(kept / (np.radians(span_deg) / 2 * np.diff(edges**2))),
            "poor_area_mm2": lost,
            "poor_share": lost / np.where(whole > 0, whole, 1),
        }
    )


def _behind(labels: Mapping[str, str], rows: pd.DataFrame) -> pd.DataFrame:
    if clash := set(labels) & set(rows):
        raise InputError(f'"{clash.pop()}" is a column of the measured table. Rename the label.')
    return pd.concat([pd.DataFrame(dict(labels), rows.index), rows], axis="columns")
