"""Resized crops: torchvision's, and ones centred on fixations."""

import math

import numpy as np
import torch
from torch import Tensor

from cortmag.errors import InputError
from cortmag.ssl.views import cpu
from cortmag.ssl.views.fixations import Fixations
from cortmag.ssl.views.inputs import Range, Size, as_range, as_size
from cortmag.ssl.views.scene import Draws, Scene
from cortmag.ssl.views.transform import Transform, uniform

_ATTEMPTS = 10


class Resize(Transform):
    """The whole image at another size, anti-aliased. Draws its `box`."""

    stage = 1

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.size = as_size(size)
        self.draw_shapes = {"box": (4,)}

    def _draw(
        self, scene: Scene, views: int, generator: torch.Generator | None, earlier: Draws
    ) -> Draws:
        return {"box": scene.whole(views).flatten(0, 1).long()}

    def _check(self, draws: Draws, scene: Scene) -> None:
        super()._check(draws, scene)
        low, high = draws["box"].cpu().split(2, dim=1)
        fits = (low >= 0) & (low < high) & (high <= torch.tensor([scene.width, scene.height]))
        if low.is_floating_point() or not fits.all():
            raise InputError(
                'Each "box" of the draws must be whole pixels (left, top, right, bottom) inside '
                f"the images, which are {scene.width} wide and {scene.height} high."
            )

    def _define(self, images: Tensor, draws: Draws) -> Tensor:
        left, top, right, bottom = draws["box"].float().unbind(1)
        down = _resampling(top, bottom, images.shape[2], self.size[0])  # (rows, h, H)
        across = _resampling(left, right, images.shape[3], self.size[1])  # (rows, w, W)
        return torch.einsum("byi,bcij,bxj->bcyx", down, images, across)

    def _plan(self, plan: cpu.Plan, draws: Draws) -> None:
        plan.box, plan.flat_size = cpu.as_array(draws["box"], torch.int64), self.size


class ResizedCrop(Resize):
    """A random crop, resized. Draws its `box` (left, top, right, bottom).

    Parameters
    ----------
    size
        The view's side, or its (height, width).
    area, aspect
        The ranges of the crop's share of the image, and of its width over its height.
    fixations
        By default crops are placed as by torchvision's `RandomResizedCrop`. With a sampler, each
        is centred on a fixation, clipped to the image, and drawn again if that leaves too little.
        `UniformFixations()` is the flat-map control.
    """

    def __init__(
        self,
        size: Size,
        *,
        area: Range = (0.08, 1.0),
        aspect: Range = (3 / 4, 4 / 3),
        fixations: Fixations | None = None,
    ) -> None:
        super().__init__(size)
        self.area = as_range("area", area, most=1)
        self.aspect = as_range("aspect", aspect)
        self.fixations = fixations

    def _draw(
        self, scene: Scene, views: int, generator: torch.Generator | None, earlier: Draws
    ) -> Draws:
        shape = (_ATTEMPTS, views * scene.count)
        area = scene.height * scene.width * uniform(self.area, *shape, generator=generator).numpy()
        log_aspect = (math.log(self.aspect[0]), math.log(self.aspect[1]))
        aspect = np.exp(uniform(log_aspect, *shape, generator=generator).numpy())
        # In NumPy, since torch would wake threads that then spin on the kernels' cores.
        sides = torch.from_numpy(np.sqrt(np.dstack([area * aspect, area / aspect])).round().clip(1))
        if self.fixations is None:
            return {"box": self._placed_anywhere(scene, sides, generator).long()}
        if self.fixations.independent:
            centres = self.fixations.draw(scene, scene.whole(_ATTEMPTS * views), generator)
            centres = centres.reshape(*shape, 2)
        else:
            centres = self.fixations.draw(scene, scene.whole(views), generator).flatten(0, 1)
        return {"box": self._centred(scene, sides, centres).long()}

    def _placed_anywhere(
        self, scene: Scene, sides: Tensor, generator: torch.Generator | None
    ) -> Tensor:
        image = sides.new_tensor([scene.width, scene.height])
        fits = (sides <= image).all(dim=-1)
        chosen = _first(sides, fits)
        corner = (
            uniform((0, 1), *chosen.shape, generator=generator) * (image - chosen + 1)
        ).floor()
        # When no attempt fits, take the largest central crop of an allowed aspect.
        widest, tallest = scene.height * self.aspect[1], scene.width / self.aspect[0]
        central = image.minimum(sides.new_tensor([widest, tallest]).round().clamp(min=1))
        found = fits.any(dim=0)[:, None]
        corner = torch.where(found, corner.minimum(image - chosen), (image - central) // 2)
        return torch.cat([corner, corner + torch.where(found, chosen, central)], dim=-1)

    def _centred(self, scene: Scene, sides: Tensor, centres: Tensor) -> Tensor:
        image = sides.new_tensor([scene.width, scene.height])
        corner = (centres - sides / 2).round()
        low, high = (
            corner.clamp(min=0).minimum(image - 1),
            (corner + sides).clamp(min=1).minimum(image),
        )
        area = (high - low).prod(dim=-1)
        # When every attempt is clipped too far, the largest is enough.
        enough = area.amax(dim=0).clamp(max=self.area[0] * scene.height * scene.width)
        return _first(torch.cat([low, high], dim=-1), area >= enough)


def _first(attempts: Tensor, accepted: Tensor) -> Tensor:
    """Of attempts (attempts, rows, n), each row's first accepted one."""
    return attempts[accepted.byte().argmax(dim=0), torch.arange(attempts.shape[1])]


def _resampling(start: Tensor, stop: Tensor, inputs: int, outputs: int) -> Tensor:
    """Matrices (rows, outputs, inputs) of a triangle filter that widens when it shrinks."""
    start, stop = start[:, None, None], stop[:, None, None]
    step = (stop - start) / outputs
    place = torch.arange(inputs, device=start.device) + 0.5 - start
    centre = (torch.arange(outputs, device=start.device)[:, None] + 0.5) * step
    weights = (1 - (place - centre).abs() / step.clamp(min=1)).clamp(min=0)
    weights = weights * ((place > 0) & (place < stop - start))
    return weights / weights.sum(dim=-1, keepdim=True)
