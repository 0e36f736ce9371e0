"""Transforms fused into a pipeline that makes several views of each image."""

from inspect import signature
from typing import Any, Literal

import torch
from torch import Tensor, nn

from cortmag.errors import InputError, require_choice
from cortmag.ssl.views import cpu
from cortmag.ssl.views.blur import FovealBlur, UniformBlur
from cortmag.ssl.views.color import ColorChanges, Flip
from cortmag.ssl.views.crop import Resize, ResizedCrop
from cortmag.ssl.views.inputs import Images, Size, as_batch, describe
from cortmag.ssl.views.magnify import Magnify
from cortmag.ssl.views.scene import Draws, Scene
from cortmag.ssl.views.transform import Transform


class Views(Transform):
    """Steps fused into one pass. Calling it returns a tuple of `count` views of each image.

    The steps come in this order, and any may be left out: `ResizedCrop` or `Resize`,
    `ColorChanges`, `UniformBlur`, `FovealBlur` or `Magnify`, `Flip`. `Magnify` chooses its own
    part of the image, and so takes no crop.

    Examples
    --------
    >>> views = Views(ResizedCrop(64), ColorChanges(hue=0.1), FovealBlur(), Flip(), count=3)
    >>> [view.shape for view in views(torch.rand(3, 80, 120))]
    [torch.Size([3, 64, 64]), torch.Size([3, 64, 64]), torch.Size([3, 64, 64])]
    """

    def __init__(self, *steps: Transform, count: int = 2) -> None:
        super().__init__()
        stages = [getattr(step, "stage", 0) for step in steps]
        if not steps or 0 in stages or stages != sorted(set(stages)):
            raise InputError(
                "Views takes at most one each of ResizedCrop or Resize, ColorChanges, UniformBlur, "
                "FovealBlur or Magnify, and Flip, in that order, but got: "
                f"{', '.join(type(step).__name__ for step in steps) or 'nothing'}."
            )
        if Magnify.stage in stages and {Resize.stage, FovealBlur.stage} & set(stages):
            raise InputError("Magnify cannot be fused with a crop or a foveal blur. Call it after.")
        if count < 1:
            raise InputError(f"count must be at least 1, but is {count}.")
        self.steps: Any = nn.ModuleList(steps)
        self.count = count

    def forward(
        self,
        images: Images,
        *,
        saliency: Tensor | None = None,
        indices: Tensor | None = None,
        generator: torch.Generator | None = None,
    ) -> tuple[Tensor, ...]:
        """`count` random views of each image. See `draw` for the arguments."""
        batch, single = as_batch(images)
        draws = self.draw_scene(describe(batch, saliency, indices), generator)
        views = self._render(batch, draws, "auto")
        return views.unbind() if single else views.tensor_split(self.count)

    def draw_scene(self, scene: Scene, generator: torch.Generator | None = None) -> Draws:
        """Draws for `count` views of images that need not be at hand."""
        return self._draw(scene, self.count, generator, {})

    def _draw(
        self, scene: Scene, views: int, generator: torch.Generator | None, earlier: Draws
    ) -> Draws:
        draws: Draws = {}
        for step in self.steps:
            draws |= step._draw(scene, views, generator, draws)
        return draws

    def _check(self, draws: Draws, scene: Scene) -> None:
        for step in self.steps:
            step._check(draws, scene)

    def _define(self, images: Tensor, draws: Draws) -> Tensor:
        for step in self.steps:
            images = step._define(images, draws)
        return images

    def _plan(self, plan: cpu.Plan, draws: Draws) -> None:
        for step in self.steps:
            step._plan(plan, draws)


def simclr_views(
    view: Literal["magnify", "crop", "foveal-blur"] = "magnify",
    size: Size = 96,
    *,
    count: int = 2,
    **options: Any,
) -> Views:
    """One of the paper's three pipelines. Each has a flip, colour jitter and greyscale.

    Parameters
    ----------
    view
        "magnify" warps after the colour changes. "crop" is SimCLR's own, with its uniform blur.
        "foveal-blur" blurs the whole image; build a `Views` to put a crop before it.
    size
        The views' side, or their (height, width).
    count
        How many views of each image a call returns.
    **options
        For `Magnify`, `ResizedCrop` or `FovealBlur`, such as `radial_map` or `fixations`.

    Examples
    --------
    >>> views = simclr_views("magnify", size=96, radial_map="horton-hoyt", field_deg=6)
    >>> first, second = views(torch.randint(256, (8, 3, 96, 96), dtype=torch.uint8))
    >>> first.shape, first.dtype
    (torch.Size([8, 3, 96, 96]), torch.float32)
    """
    main_steps = {"magnify": Magnify, "crop": ResizedCrop, "foveal-blur": FovealBlur}
    require_choice("view", view, main_steps)
    for option in options:
        require_choice(f'option of "{view}" views', option, signature(main_steps[view]).parameters)
    if view == "magnify":
        return Views(ColorChanges(), Magnify(size=size, **options), Flip(), count=count)
    if view == "crop":
        crop = ResizedCrop(size, **options)
        return Views(crop, ColorChanges(), UniformBlur(), Flip(), count=count)
    return Views(Resize(size), ColorChanges(), FovealBlur(**options), Flip(), count=count)
