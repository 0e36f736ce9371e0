"""Drawing points from saliency maps."""

import math

from cortmag.ssl.views.kernels.lanes import (
    LANES,
    Array,
    Lanes,
    aligned_zeros,
    entry_point,
    fill,
    floor,
    inlined,
    kernel,
    largest,
    load,
    maximum,
    minimum,
    positions,
    power_of_two,
    store,
    total,
    where_less,
    whole_lanes,
)
from cortmag.ssl.views.kernels.vectors import load_within


def sample_log_density(maps: Array, boxes: Array, sharpness: float, points: Array) -> int:
    """Turn uniform `points` (views, count, 2) into draws from exp(sharpness * maps), in place.

    `boxes` (views, count, 4) bound the draws, in cells of the maps (count, h, w). Returns the
    first map that has no density in its box, or -1.
    """
    _, height, width = maps.shape
    cells, inside = aligned_zeros(height, whole_lanes(width)), aligned_zeros(whole_lanes(width))
    return _sample(maps, boxes, sharpness, points, cells, inside, aligned_zeros(height))


@inlined
def _exp2(power: Lanes) -> Lanes:
    whole = floor(maximum(power, -64) + 0.5)
    rest = (maximum(power, -64) - whole) * math.log(2)
    series = ((((rest * (1 / 120) + 1 / 24) * rest + 1 / 6) * rest + 0.5) * rest + 1) * rest + 1
    return where_less(power, -64, 0, series * power_of_two(whole))


@kernel
def _weigh(
    density: Array, box: Array, sharpness: float, cells: Array, inside: Array, rows: Array
) -> bool:
    """Fill in the weights of cells and rows. The box is applied before the peak is found."""
    (height, width), stride = density.shape, cells.shape[1]
    top, bottom = max(0, int(box[1])), min(height, math.ceil(box[3]))
    left, right = max(0, int(box[0])), min(width, math.ceil(box[2]))
    for x in range(left, right, LANES):
        overlap = minimum(positions(x + 1), min(box[2], width)) - maximum(positions(x), box[0])
        store(inside, x - left, maximum(overlap, 0))
    peaks = fill(-math.inf)
    for y in range(top, bottom):
        for x in range(left, right, LANES):
            values = load_within(density, y * width + x)
            values = where_less(0, load(inside, x - left), values, -math.inf)
            store(cells, y * stride + x - left, values)
            peaks = maximum(peaks, values)
    peak = largest(peaks)
    for y in range(top, bottom):
        sums = fill(0)
        for x in range(0, right - left, LANES):
            weights = _exp2((load(cells, y * stride + x) - peak) * (sharpness / math.log(2)))
            weights *= load(inside, x)
            store(cells, y * stride + x, weights)
            sums += weights
        rows[y - top] = total(sums) * (min(y + 1, box[3]) - max(y, box[1]))
    return bool(peak > -math.inf)


@kernel
def _invert(weights: Array, uniform: float, low: float, high: float) -> tuple[int, float]:
    """The cell and the place at this quantile of weights that begin at the cell holding `low`."""
    count = math.ceil(high) - int(low)
    target = 0.0
    for cell in range(count):
        target += weights[cell]
    target *= uniform
    found, share = 0, 0.0
    for cell in range(count):
        if weights[cell] > 0:
            found, share = cell, target / weights[cell]
            if share < 1:
                break
            target -= weights[cell]
    start, stop = max(low, int(low) + found), min(high, int(low) + found + 1)
    return found, start + min(share, 0.999) * (stop - start)


@entry_point
def _sample(
    maps: Array,
    boxes: Array,
    sharpness: float,
    points: Array,
    cells: Array,
    inside: Array,
    rows: Array,
) -> int:
    count, height, width = maps.shape
    for image in range(count):
        for view in range(len(boxes)):
            box, point = boxes[view, image], points[view, image]
            is_new = view == 0
            for side in range(4):
                is_new |= box[side] != boxes[view - 1, image, side]
            if is_new and not _weigh(maps[image], box, sharpness, cells, inside, rows):
                return image
            left, top = max(0.0, box[0]), max(0.0, box[1])
            row, point[1] = _invert(rows, point[1], top, min(box[3], height))
            _, point[0] = _invert(cells[int(top) + row], point[0], left, min(box[2], width))
    return -1
