"""Images, views and sampling grids."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from numpy.typing import ArrayLike

from cortmag.plots.style import new_figure, styled

_MARK = "#FFD60A"
_VIEWS_PER_ROW = 4


@dataclass(frozen=True)
class Panel:
    """A picture with optional marks, whose coordinates are x, y in its pixels.

    Parameters
    ----------
    image
        (C, H, W) or (H, W, 3) to show as it is, or (H, W) to show through a colour map.
    points
        Fixations (N, 2).
    lines
        Lines (lines, points, 2), such as a sampling grid.
    limits
        The values at the ends of the colour map. By default the image's least and greatest.
    """

    image: ArrayLike
    title: str = ""
    points: ArrayLike | None = None
    lines: ArrayLike | None = None
    limits: tuple[float, float] | None = None


@styled
def plot_panels(
    rows: Mapping[str, Sequence[Panel | ArrayLike]], title: str = "", inches: float = 1.7
) -> Figure:
    """Labelled rows of pictures, each `inches` wide."""
    columns = max(map(len, rows.values()))
    figure = new_figure(inches * columns + 0.4, (inches + 0.15) * len(rows) + 0.3)
    grid = figure.add_gridspec(len(rows), columns)
    for row, (label, panels) in enumerate(rows.items()):
        for column, panel in enumerate(panels):
            axes = figure.add_subplot(grid[row, column])
            _draw(axes, panel if isinstance(panel, Panel) else Panel(panel))
            axes.set_ylabel(label if column == 0 else "")
    figure.suptitle(title)
    return figure


@styled
def plot_preview(preview: xr.Dataset) -> Figure:
    """The image with its fixations, the first view's sampling grid, and the views."""
    count = preview.sizes["view"]
    columns, rows = min(count, _VIEWS_PER_ROW), -(-count // _VIEWS_PER_ROW)
    top = 4 * min(1.0, preview.sizes["y"] / preview.sizes["x"]) + 0.3
    each = min(3, 8 / columns * preview.sizes["row"] / preview.sizes["column"]) + 0.25
    figure = new_figure(8, top + each * rows + 0.3)
    halves = figure.add_gridspec(2, 1, height_ratios=[top, each * rows])

    left, right = halves[0].subgridspec(1, 2).subplots(squeeze=False)[0]
    _draw(left, Panel(preview.image, "Image and fixations", preview.fixation))
    outline = [withStroke(linewidth=2, foreground="black")]
    for number, point in enumerate(preview.fixation.values, 1):
        left.annotate(
            str(number),
            point,
            (5, 5),
            textcoords="offset points",
            color=_MARK,
            path_effects=outline,
        )
    _draw(right, Panel(preview.image, "Sampling grid of view 1", lines=preview.grid[0]))

    cells = halves[1].subgridspec(rows, columns)
    for view in range(count):
        cover = f", cover {float(preview.cover[view]):.2f}" if "cover" in preview else ""
        _draw(
            figure.add_subplot(cells[view]), Panel(preview.views[view], f"View {view + 1}{cover}")
        )
    about = preview.attrs
    note = f"; {about['images']} image" if "images" in about else ""
    figure.suptitle(
        f"{about['map']} ({about['origin']}), "
        f"magnification ratio {about['magnification_ratio']:.3g}{note}"
    )
    return figure


def _draw(axes: Axes, panel: Panel) -> None:
    image = np.asarray(panel.image)
    if image.ndim == 3 and len(image) in (1, 3):
        image = np.moveaxis(np.broadcast_to(image, (3, *image.shape[1:])), 0, -1)
    height, width = image.shape[:2]
    axes.imshow(image, cmap="magma", clim=panel.limits, extent=(0, width, height, 0))
    if panel.lines is not None:
        for color, thickness in (("#00000066", 1.3), (_MARK, 0.6)):
            lines = list(np.asarray(panel.lines))
            axes.add_collection(LineCollection(lines, colors=color, linewidths=thickness))
        axes.autoscale(tight=True)
    if panel.points is not None:
        x, y = np.atleast_2d(panel.points).T
        axes.scatter(x, y, s=26, color=_MARK, edgecolors="black", linewidths=0.7, zorder=3)
    axes.set_title(panel.title, fontsize=9)
    axes.set(xticks=[], yticks=[], frame_on=False)
