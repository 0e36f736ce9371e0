"""What the figures of training results share: captions, axis names and series styles."""

import itertools
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from cortmag.plots.style import COLORS, new_figure

GREY = "0.35"
_MARKERS = "osD^vP"


def captioned_figure(width: float, height: float, caption: str) -> Figure:
    """A figure with a caption under it, in space that is added to `height`."""
    lines = textwrap.wrap(caption, int(width * 17))
    strip = 0.13 * len(lines) + 0.08
    figure = new_figure(width, height + strip)
    share = strip / (height + strip)
    figure.set_layout_engine("constrained", rect=(0, share, 1, 1 - share))
    figure.text(0.01, 0.04 / (height + strip), "\n".join(lines), size=7.5, c=GREY, va="bottom")
    return figure


def axis_name(attrs: Mapping[Any, Any], fallback: str = "") -> str:
    """A variable's long name, with its units if it has any."""
    name, units = attrs.get("long_name", fallback), attrs.get("units", "1")
    return str(name) if units == "1" else f"{name} ({units})"


def series_styles(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """A colour and a marker for each distinct name, in order of first appearance."""
    pairs = itertools.cycle(itertools.product(_MARKERS, COLORS))
    return {
        name: {"color": color, "marker": marker}
        for name, (marker, color) in zip(dict.fromkeys(names), pairs, strict=False)
    }


def error_bars(data: xr.Dataset, centre: str = "mean", prefix: str = "") -> Any:
    """An interval as the distances below and above its centre that matplotlib wants."""
    return np.array(
        [data[centre] - data[f"{prefix}ci_low"], data[f"{prefix}ci_high"] - data[centre]]
    )


def plain_log_axis(axes: Axes, steps: tuple[float, ...] = (1,)) -> None:
    """Make the x axis logarithmic, with ticks such as 0.1, 1 and 10."""
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=steps))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())


def shortened(label: str, width: int = 60) -> str:
    """A label on at most two lines."""
    return textwrap.fill(label, width, max_lines=2, placeholder="…")
