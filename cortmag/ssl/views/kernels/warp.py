"""Colour changes and cortical magnification, fused."""

import math
from typing import NamedTuple

import numpy as np

from cortmag.ssl.views.kernels.color import ColorPlan, recolor
from cortmag.ssl.views.kernels.lanes import (
    LANES,
    RGB,
    ZERO,
    Array,
    Lanes,
    absolute,
    aligned_zeros,
    entry_point,
    floor,
    gather_pixels,
    inlined,
    kernel,
    largest,
    load,
    maximum,
    positions,
    store,
    store_pixels,
    store_places,
    whole_lanes,
)
from cortmag.ssl.views.kernels.vectors import (
    between,
    black,
    clamp,
    keep_first,
    load_planes,
    load_rows,
    load_within,
    plus,
    scaled,
    store_planes,
    store_view,
)

# Black pixels around the scratch image spare the gather all bounds checks.
TOP, LEFT = 1, 4
CHUNK = 16 * LANES
Size = tuple[int, int]


class WarpPlan(NamedTuple):
    """Per map: `grids` (maps, 3, h, w) of x, y and log2 stretch, and their largest |x|, |y|.

    Per view: which map, the fixation (rows, 2), and the reach in pixels.
    """

    grids: Array
    spans: Array
    which: Array
    fixation: Array
    reach: Array


class WarpScratch(NamedTuple):
    """One thread's working memory."""

    planes: Array
    pyramid: Array
    sums: Array
    places: Array
    shares: Array


def warp_scratch(source: Size, view: Size, levels: int) -> WarpScratch:
    """Working memory for one image of this size, with `levels` resolutions of it."""
    height, width = source
    return WarpScratch(
        planes=aligned_zeros(3, height, whole_lanes(width)),
        pyramid=aligned_zeros(levels, TOP + height + 2, LEFT + whole_lanes(width) + LANES + 4, 4),
        sums=aligned_zeros(3, 1, whole_lanes(view[0] * view[1]) if levels > 1 else 0),
        places=aligned_zeros(CHUNK, dtype=np.uint32),
        shares=aligned_zeros(2 * CHUNK),
    )


@inlined
def _locate(scratch: WarpScratch, slot: int, x: Lanes, y: Lanes) -> None:
    """Note the pixel above and left of each point, whose coordinates count pixel centres."""
    column, row = floor(x), floor(y)
    store_places(scratch.places, slot, row + TOP, column + LEFT, scratch.pyramid.shape[2])
    store(scratch.shares, slot, x - column)
    store(scratch.shares, CHUNK + slot, y - row)


@inlined
def _bilinear(pixels: Array, scratch: WarpScratch, slot: int) -> RGB:
    places, stride, across = scratch.places, pixels.shape[1], load(scratch.shares, slot)
    upper = between(
        gather_pixels(pixels, places, slot, 0), gather_pixels(pixels, places, slot, 1), across
    )
    lower = between(
        gather_pixels(pixels, places, slot, stride),
        gather_pixels(pixels, places, slot, stride + 1),
        across,
    )
    return between(upper, lower, load(scratch.shares, CHUNK + slot))


@inlined
def _put(pixels: Array, y: int, x: int, width: int, rgb: RGB) -> None:
    red, green, blue = rgb
    if x + LANES > width:
        count = width - x
        red, green, blue = keep_first(red, count), keep_first(green, count), keep_first(blue, count)
    store_pixels(pixels, (TOP + y) * pixels.shape[1] + LEFT + x, red, green, blue)


@kernel
def _interleave(planes: Array, width: int, rows: Size, columns: Size, pixels: Array) -> None:
    for y in range(*rows):
        for x in range(columns[0] // LANES * LANES, columns[1], LANES):
            _put(pixels, y, x, width, load_planes(planes, y * planes.shape[2] + x))


@kernel
def _seen(centre: float, reach: float, length: int) -> Size:
    """The pixels along an axis that samples within this reach can touch."""
    return int(min(max(centre - reach - 1, 0), length)), int(
        min(max(centre + reach + 2, 0), length)
    )


@kernel
def _halve(scratch: WarpScratch, level: int, height: int, width: int) -> None:
    """Make a level from the one before, of this size, with the filter (1, 3, 3, 1) / 8."""
    for y in range((height + 1) // 2):
        for x in range(0, (width + 1) // 2, LANES):
            for corner in range(4):
                across = clamp(positions(x) * 2 + (corner % 2 * 1.5 - 0.25), 0, width - 1)
                down = clamp(y * 2 + corner // 2 * 1.5 - 0.25, 0, height - 1)
                _locate(scratch, corner * LANES, across, down)
            rgb = black()
            for corner in range(4):
                rgb = plus(
                    rgb, _bilinear(scratch.pyramid[level - 1], scratch, corner * LANES), 0.25
                )
            _put(scratch.pyramid[level], y, x, (width + 1) // 2, rgb)


@kernel
def _locate_chunk(
    plan: WarpPlan, row: int, flip: bool, scratch: WarpScratch, start: int, level: int, size: Size
) -> None:
    grid = plan.grids[plan.which[row]]
    area = grid.shape[1] * grid.shape[2]
    shrink = np.float32(1 / (1 << level))
    reach_y = plan.reach[row] * shrink
    reach_x = -reach_y if flip else reach_y
    x0 = plan.fixation[row, 0] * shrink - np.float32(0.5)
    y0 = plan.fixation[row, 1] * shrink - np.float32(0.5)
    for slot in range(0, min(CHUNK, area - start), LANES):
        x = load_within(grid, start + slot) * reach_x + x0
        y = load_within(grid, area + start + slot) * reach_y + y0
        _locate(scratch, slot, clamp(x, -1, size[1]), clamp(y, -1, size[0]))


@kernel
def _sample(
    plan: WarpPlan, row: int, flip: bool, scratch: WarpScratch, size: Size, view: Array
) -> None:
    area, pixels = view.shape[1] * view.shape[2], scratch.pyramid[0]
    for start in range(0, area, CHUNK):
        _locate_chunk(plan, row, flip, scratch, start, ZERO, size)
        for at in range(start, min(start + CHUNK, area), LANES):
            store_view(view, at, area - at, _bilinear(pixels, scratch, at - start))


@kernel
def _sample_antialiased(
    plan: WarpPlan, row: int, flip: bool, scratch: WarpScratch, size: Size, view: Array
) -> None:
    area, coarsest = view.shape[1] * view.shape[2], len(scratch.pyramid) - 1
    stretch, zoom = plan.grids[plan.which[row], 2], math.log2(plan.reach[row])
    for level in range(coarsest + 1):
        deepest = 0.0
        for start in range(0, area, CHUNK):
            _locate_chunk(plan, row, flip, scratch, start, level, size)
            for at in range(start, min(start + CHUNK, area), LANES):
                depth = clamp(load_within(stretch, at) + zoom, 0, coarsest)
                deepest = max(deepest, largest(depth))
                weight = maximum(1 - absolute(depth - level), 0)
                rgb = load_planes(scratch.sums, at)
                rgb = rgb if level else scaled(rgb, 0)
                if largest(weight) > 0:
                    rgb = plus(rgb, _bilinear(scratch.pyramid[level], scratch, at - start), weight)
                store_planes(scratch.sums, at, rgb)
        if deepest <= level:
            break
        _halve(scratch, level + 1, size[0], size[1])
        size = (size[0] + 1) // 2, (size[1] + 1) // 2
    for at in range(0, area, LANES):
        store_view(view, at, area - at, load_planes(scratch.sums, at))


@kernel
def _prepare(
    image: Array,
    unit: float,
    colors: ColorPlan,
    row: int,
    seen: tuple[Size, Size],
    scratch: WarpScratch,
) -> None:
    """Fill the scratch image with a view's colours, but only where the view will sample it."""
    (_, height, width), (top, bottom) = image.shape, seen[0]
    first, last = (0, height) if colors.jitter[row] else (top, bottom)
    load_rows(image, unit, first, last, scratch.planes)
    recolor(scratch.planes, width, top, bottom, colors, row)
    _interleave(scratch.planes, width, seen[0], seen[1], scratch.pyramid[0])


@entry_point
def render_warped(
    images: Array,
    unit: float,
    colors: ColorPlan,
    plan: WarpPlan,
    flips: Array,
    scratch: WarpScratch,
    views: Array,
    start: int,
    stop: int,
) -> None:
    """Make views `start` to `stop`. Rows wrap around `images` and `views`."""
    _, _, height, width = images.shape
    antialias = len(scratch.pyramid) > 1
    for row in range(start, stop):
        span, reach = plan.spans[plan.which[row]], math.inf if antialias else plan.reach[row]
        rows = _seen(plan.fixation[row, 1], reach * span[1], height)
        columns = _seen(plan.fixation[row, 0], reach * span[0], width)
        _prepare(images[row % len(images)], unit, colors, row, (rows, columns), scratch)
        view = views[row % len(views)]
        if antialias:
            _sample_antialiased(plan, row, flips[row], scratch, (height, width), view)
        else:
            _sample(plan, row, flips[row], scratch, (height, width), view)
