"""Colour jitter and greyscale, in place on scratch planes."""

from typing import NamedTuple

import numpy as np

from cortmag.ssl.views.kernels.lanes import (
    LANES,
    RGB,
    ZERO,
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
from cortmag.ssl.views.kernels.vectors import clamp, keep_first, load_planes, store_planes

BRIGHTNESS, CONTRAST, SATURATION, HUE = range(4)
LUMA = (0.2989, 0.587, 0.114)
# Every step runs over this many pixels before the next does, so that they stay in the L1 cache.
_STRIP = 48 * LANES


class ColorPlan(NamedTuple):
    """Per view: the jitter's order and factors (rows, 4), and whether it and greyscale apply.

    `luma` weighs the three planes, which are equal for a grey image.
    """

    order: Array
    factors: Array
    jitter: Array
    grey: Array
    luma: tuple[np.float32, ...]


@inlined
def _luma(rgb: RGB, weights: tuple[np.float32, ...]) -> Lanes:
    return rgb[0] * weights[0] + rgb[1] * weights[1] + rgb[2] * weights[2]


@inlined
def _blend(rgb: RGB, factor: np.float32, base: Lanes) -> RGB:
    base *= np.float32(1) - factor
    return (
        clamp(rgb[0] * factor + base, 0, 1),
        clamp(rgb[1] * factor + base, 0, 1),
        clamp(rgb[2] * factor + base, 0, 1),
    )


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


@kernel
def _jitter(
    planes: Array, start: int, stop: int, steps: Array, plan: ColorPlan, row: int, mean: np.float32
) -> None:
    for first in range(start, stop, _STRIP):
        places = range(first, min(first + _STRIP, stop), LANES)
        for step in steps:
            factor = plan.factors[row, step]
            if step == HUE:
                for at in places:
                    store_planes(planes, at, _rotate_hue(load_planes(planes, at), factor))
            elif step == SATURATION:
                for at in places:
                    rgb = load_planes(planes, at)
                    store_planes(planes, at, _blend(rgb, factor, _luma(rgb, plan.luma)))
            else:
                base = fill(mean if step == CONTRAST else 0)
                for at in places:
                    store_planes(planes, at, _blend(load_planes(planes, at), factor, base))


@kernel
def _mean_luma(planes: Array, width: int, weights: tuple[np.float32, ...]) -> np.float32:
    _, height, stride = planes.shape
    whole, sum_of_rows = width // LANES * LANES, 0.0
    for start in range(0, height * stride, stride):
        sums = fill(0)
        for at in range(start, start + whole, LANES):
            sums += _luma(load_planes(planes, at), weights)
        if whole < width:
            sums += keep_first(_luma(load_planes(planes, start + whole), weights), width - whole)
        sum_of_rows += total(sums)
    return np.float32(sum_of_rows / (width * height))


@kernel
def recolor(planes: Array, width: int, top: int, bottom: int, plan: ColorPlan, row: int) -> None:
    """Give rows `top` to `bottom` a view's colours.

    Contrast turns about the whole image's mean, so the steps before it reach every row.
    """
    _, height, stride = planes.shape
    start, stop = top * stride, bottom * stride
    if plan.jitter[row]:
        order, slot = plan.order[row], 0
        while order[slot] != CONTRAST:
            slot += 1
        _jitter(planes, ZERO, height * stride, order[:slot], plan, row, np.float32(0))
        _jitter(planes, start, stop, order[slot:], plan, row, _mean_luma(planes, width, plan.luma))
    if plan.grey[row]:
        for at in range(start, stop, LANES):
            luma = _luma(load_planes(planes, at), plan.luma)
            store_planes(planes, at, (luma, luma, luma))
