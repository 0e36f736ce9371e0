"""Colour jitter, greyscale and flips."""

import torch
from torch import Tensor

from cortmag.errors import InputError
from cortmag.ssl.views import cpu
from cortmag.ssl.views.inputs import as_share
from cortmag.ssl.views.kernels.color import CONTRAST, HUE, LUMA, SATURATION
from cortmag.ssl.views.scene import Draws, Scene
from cortmag.ssl.views.transform import Transform, uniform


class ColorChanges(Transform):
    """torchvision's `ColorJitter`, then `RandomGrayscale`, with a draw per view.

    Draws `factors` (brightness, contrast, saturation, hue), the `order` in which those four run,
    and whether `jitter` and `grey` apply.

    Parameters
    ----------
    brightness, contrast, saturation
        Factors are uniform within this much of 1.
    hue
        The rotation is uniform within this many turns of 0.
    jitter_probability, grey_probability
        How often each applies.
    """

    stage = 2

    def __init__(
        self,
        brightness: float = 0.8,
        contrast: float = 0.8,
        saturation: float = 0.8,
        hue: float = 0.2,
        *,
        jitter_probability: float = 0.8,
        grey_probability: float = 0.2,
    ) -> None:
        super().__init__()
        self.strengths = (
            as_share("brightness", brightness),
            as_share("contrast", contrast),
            as_share("saturation", saturation),
            as_share("hue", hue, 0.5),
        )
        self.jitter_probability = as_share("jitter_probability", jitter_probability)
        self.grey_probability = as_share("grey_probability", grey_probability)
        self.draw_shapes = {"order": (4,), "factors": (4,), "jitter": (), "grey": ()}

    def _draw(
        self, scene: Scene, views: int, generator: torch.Generator | None, earlier: Draws
    ) -> Draws:
        chance = uniform((0, 1), views * scene.count, 10, generator=generator)
        spread = (2 * chance[:, 4:8] - 1) * chance.new_tensor(self.strengths)
        return {
            "order": chance[:, :4].argsort(dim=1),
            "factors": spread + chance.new_tensor([1, 1, 1, 0]),
            "jitter": chance[:, 8] < self.jitter_probability,
            "grey": chance[:, 9] < self.grey_probability,
        }

    def _check(self, draws: Draws, scene: Scene) -> None:
        super()._check(draws, scene)
        if (draws["order"].sort(dim=1).values.cpu() != torch.arange(4)).any():
            raise InputError('Each row of the draw "order" must hold 0, 1, 2 and 3.')

    def _define(self, images: Tensor, draws: Draws) -> Tensor:
        factors, jittered = draws["factors"].gather(1, draws["order"]), images
        for slot in range(4):
            step, factor = _each(draws["order"][:, slot]), _each(factors[:, slot])
            luma = _luma(jittered)
            base = luma * (step == SATURATION) + luma.mean((2, 3), True) * (step == CONTRAST)
            blended = (factor * jittered + (1 - factor) * base).clamp(0, 1)
            jittered = torch.where(step == HUE, _rotate_hue(jittered, factor), blended)
        images = torch.where(_each(draws["jitter"]), jittered, images)
        return torch.where(_each(draws["grey"]), _luma(images), images)

    def _plan(self, plan: cpu.Plan, draws: Draws) -> None:
        plan.colors = (
            cpu.as_array(draws["order"], torch.int64),
            cpu.as_array(draws["factors"]),
            cpu.as_array(draws["jitter"], torch.bool),
            cpu.as_array(draws["grey"], torch.bool),
        )


class Flip(Transform):
    """Mirror each view left to right with this probability. Draws `flip`.

    It runs last, which shows the same as mirroring the image, its fixation and its saliency first.
    """

    stage = 6

    def __init__(self, probability: float = 0.5) -> None:
        super().__init__()
        self.probability = as_share("probability", probability)
        self.draw_shapes = {"flip": ()}

    def _draw(
        self, scene: Scene, views: int, generator: torch.Generator | None, earlier: Draws
    ) -> Draws:
        return {
            "flip": uniform((0, 1), views * scene.count, generator=generator) < self.probability
        }

    def _define(self, images: Tensor, draws: Draws) -> Tensor:
        return torch.where(_each(draws["flip"]), images.flip(-1), images)

    def _plan(self, plan: cpu.Plan, draws: Draws) -> None:
        plan.flip = cpu.as_array(draws["flip"], torch.bool)


def _each(values: Tensor) -> Tensor:
    return values[:, None, None, None]


def _luma(images: Tensor) -> Tensor:
    if images.shape[1] == 1:
        return images
    red, green, blue = images.chunk(3, dim=1)
    return LUMA[0] * red + LUMA[1] * green + LUMA[2] * blue


def _rotate_hue(images: Tensor, turns: Tensor) -> Tensor:
    if images.shape[1] == 1:
        return images
    red, green, blue = images.chunk(3, dim=1)
    top = red.maximum(green).maximum(blue)
    chroma = top - red.minimum(green).minimum(blue)
    sixths = torch.where(
        red == top,
        green - blue,
        torch.where(green == top, blue - red + 2 * chroma, red - green + 4 * chroma),
    ) / torch.where(chroma > 0, chroma, 1)
    # A channel is at its top within a sixth of a turn of its own hue, and at its bottom beyond two.
    own_hue = 2 * torch.arange(3, device=images.device)[:, None, None]
    distance = ((sixths + 6 * turns - own_hue + 3) % 6 - 3).abs()
    return top - chroma * (distance - 1).clamp(0, 1)
