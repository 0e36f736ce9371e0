"""Sequences of fixations, in which each depends on those before it."""

import math
from dataclasses import replace
from typing import ClassVar

import torch
from torch import Tensor

from cortmag.errors import InputError
from cortmag.ssl.views.fixations import SaliencyFixations, UniformFixations
from cortmag.ssl.views.inputs import as_share
from cortmag.ssl.views.scene import Scene

_GRID = 48
# length, spread, inhibition, inhibition_radius
_FITTED_BLIND = (0.96, 2.6, 0.0, 0.22)
_FITTED_WITH_SALIENCY = (1.0, 1.4, 0.52, 0.22)


class SaccadeFixations:
    """Each view's fixation is a saccade away from the last view's.

    Lengths are shares of the image's side, or of sqrt(width × height) if it is not square. The
    defaults are what scripts/fit_saccades.py fits to the OSIE eye-tracking data (Xu et al. 2014),
    once with saliency and once without. Without it the fitted inhibition is 0, since people's
    returns to what interests them hide it.

    Parameters
    ----------
    temperature
        If given, every fixation is also weighted by exp(saliency / temperature).
    length, spread
        The median of the log-normal saccade length, and the standard deviation of its logarithm,
        before the image's edges rule out the longest saccades.
    inhibition, inhibition_radius
        How much less likely it is to return to a fixation before the last, from 0 to 1, and the
        standard deviation of the Gaussian over which that fades.

    Examples
    --------
    >>> scene = Scene(count=8, height=96, width=96)
    >>> SaccadeFixations().draw(scene, scene.whole(views=3), None).shape
    torch.Size([3, 8, 2])
    """

    independent: ClassVar[bool] = False

    def __init__(
        self,
        temperature: float | None = None,
        *,
        length: float | None = None,
        spread: float | None = None,
        inhibition: float | None = None,
        inhibition_radius: float | None = None,
    ) -> None:
        fitted = _FITTED_BLIND if temperature is None else _FITTED_WITH_SALIENCY
        given = (length, spread, inhibition, inhibition_radius)
        self.temperature = temperature
        self.length, self.spread, self.inhibition, self.inhibition_radius = (
            default if value is None else value
            for value, default in zip(given, fitted, strict=True)
        )
        for name in ("temperature", "length", "spread", "inhibition_radius"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{name} must be above 0, but is {value}.")
        as_share("inhibition", self.inhibition)

    @property
    def needs_saliency(self) -> bool:
        """Whether `draw` reads the scene's saliency maps."""
        return self.temperature is not None

    def draw(self, scene: Scene, region: Tensor, generator: torch.Generator | None) -> Tensor:
        """Points (views, count, 2) as x, y, each in its box of `region` (views, count, 4)."""
        first = SaliencyFixations(self.temperature) if self.temperature else UniformFixations()
        path = first.draw(scene, region[:1], generator)
        saliency = scene.saliency if self.temperature else None
        shape = (_GRID, _GRID) if saliency is None else (saliency.shape[-2], saliency.shape[-1])
        for box in region[1:]:
            logits = self.log_density(scene, path, shape)
            if saliency is not None and self.temperature:
                logits.add_(saliency, alpha=1 / self.temperature)
            step = SaliencyFixations(1).draw(replace(scene, saliency=logits), box[None], generator)
            path = torch.cat([path, step])
        return path

    def log_density(self, scene: Scene, path: Tensor, shape: tuple[int, int]) -> Tensor:
        """Where the next fixation falls after `path` (steps, count, 2): logits (count, *shape)."""
        side = math.sqrt(scene.width * scene.height)
        y, x = (
            (torch.arange(cells, dtype=torch.float32) + 0.5) * (pixels / cells / side)
            for cells, pixels in zip(shape, (scene.height, scene.width), strict=True)
        )

        def squared_distance(points: Tensor) -> Tensor:
            across, down = x - points[:, :1] / side, y - points[:, 1:] / side
            # A cell's points lie this far from its centre on average, so no distance is zero.
            within_cell = 1 / (6 * shape[0] * shape[1])
            return (across**2 + within_cell)[:, None, :] + (down**2)[:, :, None]

        # Spreading each length round its circle gives a density of lognormal(d) / d, whose
        # logarithm is a parabola in log(d²).
        peak = 2 * (math.log(self.length) - 2 * self.spread**2)
        logits = squared_distance(path[-1]).log_().sub_(peak).square_().div_(-8 * self.spread**2)
        for earlier in path[:-1] if self.inhibition else ():
            nearness = squared_distance(earlier).div_(-2 * self.inhibition_radius**2).exp_()
            logits += nearness.mul_(-self.inhibition).clamp_(min=-0.999999).log1p_()
        return logits
