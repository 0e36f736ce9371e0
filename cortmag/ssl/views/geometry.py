"""The shape of a warp: how far from the fixation each radius of a view looks."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cortmag.retinotopy import RadialMap

Floats = NDArray[np.float64]
_TABLE_POINTS = 8192


@dataclass(frozen=True)
class Geometry:
    """A map laid over a view of `size` (height, width), with `extent` at the middle of its edge.

    Distances in the image are in units of the warp's reach. The corner pixel's centre lies at 1,
    unless the geometry is in degrees or matches a flat map's area.
    """

    radial_map: RadialMap
    extent: float
    size: tuple[int, int]
    in_degrees: bool = False
    match_area: bool = False

    def outward(self, radius: Floats) -> Floats:
        """The distance from the fixation that is shown `radius` pixels from the view's centre."""
        return self._gain * self._shape(radius)

    def inward(self, distance: Floats) -> Floats:
        """The inverse of `outward`, and NaN for distances beyond the view's corners."""
        radii = np.linspace(0, math.hypot(*self.size) / 2, _TABLE_POINTS)
        return np.interp(distance, self.outward(radii), radii, right=np.nan)

    def grid(self) -> NDArray[np.float32]:
        """Per view pixel (3, h, w): the x and y it samples, and log2 of its largest stretch."""
        height, width = self.size
        u, v = np.meshgrid(np.arange(width) + (1 - width) / 2, np.arange(height) + (1 - height) / 2)
        # Only the centre of an odd view is nearer than this, and it has no direction to scale.
        radius = np.maximum(np.hypot(u, v), 0.01)
        around = self.outward(radius) / radius
        along = (self.outward(radius + 0.01) - self.outward(radius - 0.01)) / 0.02
        return np.stack([u * around, v * around, np.log2(np.maximum(around, along))], dtype="f4")

    def _shape(self, radius: Floats) -> Floats:
        return self.radial_map.shape(radius * self.extent / (min(self.size) / 2))

    @cached_property
    def _gain(self) -> float:
        if self.in_degrees:
            return 1.0
        half_height, half_width = ((side - 1) / 2 for side in self.size)
        corner = math.hypot(half_height, half_width)
        if not self.match_area:
            return 1 / float(self._shape(np.array(corner)))
        angle = (np.arange(_TABLE_POINTS) + 0.5) * (math.pi / 2 / _TABLE_POINTS)
        outline = np.minimum(half_width / np.cos(angle), half_height / np.sin(angle))
        return math.sqrt(np.mean((outline / corner) ** 2) / np.mean(self._shape(outline) ** 2))
