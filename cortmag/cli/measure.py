"""`cortmag measure`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from cortmag.cli.console import console, progress_bar
from cortmag.cli.fit import numbers, pairs, span
from cortmag.errors import InputError
from cortmag.storage import refuse_existing, write_csv

_FILES, _WEDGES = "Files: a path may hold {subject} or other placeholders", "Polar-angle wedges"


def _file(text: str) -> object:
    return Option(help=text, rich_help_panel=_FILES, show_default=False)


def measure(
    out: Annotated[Path, Option(help="The CSV table to write, for `cortmag fit`.")],
    surface: Annotated[str | None, _file("The white surface, or the mid-thickness one.")] = None,
    pial: Annotated[str | None, _file("The pial surface, to measure midway to it.")] = None,
    eccentricity: Annotated[str | None, _file("Each vertex's eccentricity.")] = None,
    x: Annotated[str | None, _file("With --y, in place of eccentricity and angle.")] = None,
    y: Annotated[str | None, _file("Upwards is positive.")] = None,
    angle: Annotated[str | None, _file("Each vertex's polar angle, for wedges.")] = None,
    r2: Annotated[str | None, _file("Each vertex's variance explained.")] = None,
    labels: Annotated[str | None, _file("A label, an annot, or each vertex's label.")] = None,
    manifest: Annotated[Path | None, _file("A table of these files, a row a hemisphere.")] = None,
    region: Annotated[
        list[str] | None, Option(help="A label to measure: 1, V1_exvivo or V1=1,2. Repeatable.")
    ] = None,
    min_r2: Annotated[
        float | None, Option(help="The least variance explained, in the unit of --r2.")
    ] = None,
    ecc_range: Annotated[
        str | None, Option(help="The degrees that the stimulus covered, as in 0.5:8.")
    ] = None,
    bands: Annotated[
        str | None, Option(help="Band edges, as in 0.5,1,2,4,8. Default: eight in the range.")
    ] = None,
    deg_per_unit: Annotated[float, Option(help="Converts maps in pixels to degrees.")] = 1.0,
    fill: Annotated[
        bool, Option("--fill", help="Keep poor vertices, at their neighbours' eccentricity.")
    ] = False,
    per_vertex: Annotated[
        bool, Option("--per-vertex", help="Write vertices, not bands, to fit cumulative area.")
    ] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the table.")] = False,
    wedge: Annotated[
        list[str] | None,
        Option(
            help="NAME=FROM:TO, in degrees from the upper meridian, as in horizontal=75:105. "
            "Repeatable.",
            rich_help_panel=_WEDGES,
        ),
    ] = None,
    angle_convention: Annotated[
        str | None,
        Option(
            help="Such as counterclockwise-from-right or clockwise-from-up.",
            rich_help_panel=_WEDGES,
        ),
    ] = None,
    angle_unit: Annotated[str, Option(help="deg or rad.", rich_help_panel=_WEDGES)] = "deg",
) -> None:
    """Measure cortical area by eccentricity from pRF maps on surfaces."""
    from cortmag import retinotopy

    if out.suffix.lower() != ".csv":
        raise InputError(f"--out must name a .csv file; got {out}.")
    refuse_existing(out, overwrite)
    with progress_bar("Measuring") as progress:
        table = retinotopy.measure(
            surface,
            pial=pial,
            eccentricity=eccentricity,
            x=x,
            y=y,
            angle=angle,
            r2=r2,
            labels=labels,
            manifest=manifest,
            region=region or (),
            min_r2=min_r2,
            ecc_range=span("--ecc-range", ecc_range) if ecc_range else None,
            bands=numbers("--bands", bands) if bands else None,
            wedges={name: span("--wedge", text) for name, text in pairs("--wedge", wedge).items()},
            angle_convention=angle_convention,
            angle_unit=angle_unit,
            deg_per_unit=deg_per_unit,
            fill=fill,
            per_vertex=per_vertex,
            progress=progress,
        )
    rows = table.to_dataframe()
    first = [name for name in rows if rows[name].dtype.kind not in "if"]
    rows = rows[[*first, *rows.columns.drop(first)]]
    write_csv(out, rows.assign(origin=table.attrs["origin"]))
    if len(rows) <= 24:
        console.print(
            rows.drop(columns="polar_span_deg").to_string(index=False, float_format="{:.4g}".format)
        )
    for note in table.attrs["notes"].splitlines():
        console.print(note)
    by = "".join(f" --by {name}" for name in first if rows[name].nunique() > 1)
    console.print(f"Wrote {len(rows):,} rows. Next: cortmag fit {out}{by} --out DIR")
