"""Colour jitter and greyscale, on pixels held in registers."""

from typing import NamedTuple

import numpy as np

from cortmag.ssl.views.kernels.lanes import (
    LANES,
    RGB,
    Array,
    Lanes,
    absolute,
    fill,
    floor,
    inlined,
    kernel,
    maximum,
    minimum,
    total,
    where_less,
)
from cortmag.ssl.views.kernels.vectors import clamp, keep_first, load_rgb, scaled

BRIGHTNESS, CONTRAST, SATURATION, HUE = range(4)
LUMA = (0.2989, 0.587, 0.114)


class ColorPlan(NamedTuple):
    """Per view: the jitter's order and factors (rows, 4), and whether it and greyscale apply."""

    order: Array
    factors: Array
    jitter: Array
    grey: Array


class Color(NamedTuple):
    """The colour changes of one view, ready to apply to pixels of `unit` full range."""

    order: Array
    factors: Array
    steps: int
    grey: bool
    unit: np.float32
    luma: tuple[np.float32, np.float32, np.float32]
    mean: np.float32


@inlined
def _luma(rgb: RGB, color: Color) -> Lanes:
    return rgb[0] * color.luma[0] + rgb[1] * color.luma[1] + rgb[2] * color.luma[2]


@inlined
def _rotate_hue(rgb: RGB, turns: np.float32) -> RGB:
    red, green, blue = rgb
    top = maximum(maximum(red, green), blue)
    chroma = top - minimum(minimum(red, green), blue)
    lean = where_less(red, top, where_less(green, top, red - green, blue - red), green - blue)
    sector = where_less(red, top, where_less(green, top, 4, 2), 0)
    hue = (lean / maximum(chroma, 1e-20) + sector) * (1 / 6) + turns
    hue = (hue - floor(hue)) * 6
    return (
        top - chroma * clamp(2 - absolute(hue - 3), 0, 1),
        top - chroma * clamp(absolute(hue - 2) - 1, 0, 1),
        top - chroma * clamp(absolute(hue - 4) - 1, 0, 1),
    )


@inlined
def _jitter(rgb: RGB, color: Color, steps: int) -> RGB:
    rgb = scaled(rgb, color.unit)
    for slot in range(steps):
        step = color.order[slot]
        factor = color.factors[step]
        if step == HUE:
            rgb = _rotate_hue(rgb, factor)
        elif step == BRIGHTNESS:
            rgb = scaled(rgb, factor)
            rgb = minimum(rgb[0], 1), minimum(rgb[1], 1), minimum(rgb[2], 1)
        else:
            base = _luma(rgb, color) if step == SATURATION else fill(color.mean)
            base *= np.float32(1) - factor
            rgb = (
                clamp(rgb[0] * factor + base, 0, 1),
                clamp(rgb[1] * factor + base, 0, 1),
                clamp(rgb[2] * factor + base, 0, 1),
            )
    return rgb


@inlined
def recolor(rgb: RGB, color: Color) -> RGB:
    """Pixels after all of a view's colour changes, in [0, 1]."""
    rgb = _jitter(rgb, color, color.steps)
    if color.grey:
        luma = _luma(rgb, color)
        return luma, luma, luma
    return rgb


@kernel
def prepare_color(
    plan: ColorPlan, row: int, image: Array, width: int, unit: float, is_rgb: bool
) -> Color:
    """Read a view's draws, and find the mean luma that its contrast step will meet."""
    red, green, blue = LUMA if is_rgb else (1.0, 0.0, 0.0)
    luma = np.float32(red), np.float32(green), np.float32(blue)
    steps = 4 if plan.jitter[row] else 0
    order, factors, grey = plan.order[row], plan.factors[row], plan.grey[row]
    color = Color(order, factors, steps, grey, np.float32(unit), luma, np.float32(0))
    if steps == 0:
        return color
    earlier = 0
    while order[earlier] != CONTRAST:
        earlier += 1
    sum_of_rows = 0.0
    for y in range(image.shape[1]):
        sums = fill(0)
        for x in range(0, width, LANES):
            lumas = _luma(_jitter(load_rgb(image, y, x), color, earlier), color)
            sums += lumas if x + LANES <= width else keep_first(lumas, width - x)
        sum_of_rows += total(sums)
    mean = np.float32(sum_of_rows / (width * image.shape[1]))
    return Color(order, factors, steps, grey, color.unit, luma, mean)
