"""Synthetic textures, for trying cortmag without data.

A class is a local pattern, so any crop or fixation shows it. Brightness, contrast, orientation,
scale and phase are random, so that an untrained network scores poorly. The images are grey: given a
colour for each, SimCLR learns that and nothing else.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cortmag.ssl.images.cache import Listing, Progress, decode_once
from cortmag.ssl.images.collection import ImageCollection, ImageSet
from cortmag.ssl.images.decode import Original

Plane = NDArray[np.floating]

DEFAULT_COUNT = 2000

_VERSION = "2"  # Raise it when the pictures change, or caches will keep the old ones.


def _off(position: Plane) -> Plane:
    """The distance to the nearest whole number."""
    return np.abs(position - np.rint(position))


# Each gives the distance, in periods, to the pattern's edge: positive inside the figure.
_PATTERNS: dict[str, Callable[[Plane, Plane], Plane]] = {
    "stripes": lambda u, v: 0.25 - _off(u),
    "lines": lambda u, v: 0.08 - _off(u),
    "zigzags": lambda u, v: 0.18 - 0.7 * _off(u + _off(v)),
    "checks": lambda u, v: (_off(u) - _off(v)) * 0.7,
    "grid": lambda u, v: 0.08 - np.minimum(_off(u), _off(v)),
    "dots": lambda u, v: 0.16 - np.hypot(_off(u), _off(v)),
    "discs": lambda u, v: 0.38 - np.hypot(_off(u), _off(v)),
    "rings": lambda u, v: 0.08 - np.abs(np.hypot(_off(u), _off(v)) - 0.3),
    "crosses": lambda u, v: np.minimum(
        0.08 - np.minimum(_off(u), _off(v)), 0.34 - np.maximum(_off(u), _off(v))
    ),
    "dashes": lambda u, v: np.minimum(0.1 - _off(2 * u) / 2, 0.3 - _off(v)),
}


def load_synthetic(count: int, size: int, progress: Progress | None) -> ImageCollection:
    """`count` unlabeled images, and a quarter as many (40 to 500) each to train and test on."""
    classes = tuple(_PATTERNS)
    labelled = len(classes) * min(max(count // (4 * len(classes)), 4), 50)

    def generate(split: int, length: int) -> ImageSet:
        labels = np.arange(length, dtype=np.int64) % len(classes)

        def draw(row: int) -> Original:
            return Original.of(
                _draw(classes[labels[row]], size, np.random.default_rng([split, row]))
            )

        names = [str(row) for row in range(length)]
        listing = Listing(f"synthetic {split} {length}", _VERSION, names, draw)
        return ImageSet(decode_once(listing, size, progress), labels if split else None)

    sets = generate(0, count), generate(1, labelled), generate(2, labelled)
    name = "synthetic" if count == DEFAULT_COUNT else f"synthetic:{count}"
    return ImageCollection(name, *sets, classes, is_synthetic=True)


def _draw(pattern: str, size: int, random: np.random.Generator) -> Image.Image:
    x = (np.arange(size, dtype=np.float32) + 0.5) / size - 0.5
    y = x[:, None]
    periods, angle = random.uniform(7, 10), random.uniform(0, 2 * np.pi)
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    u = periods * (cos * x + sin * y) + random.random()
    v = periods * (cos * y - sin * x) + random.random()
    figure = np.clip(0.5 + _PATTERNS[pattern](u, v) * size / periods, 0, 1)

    contrast = random.uniform(0.3, 0.9)
    grey = random.uniform(0, 1 - contrast) + contrast * figure
    return Image.fromarray(np.rint(255 * grey).astype(np.uint8)).convert("RGB")
