"""What random draws may know about a batch of images."""

from dataclasses import dataclass

import torch
from torch import Tensor

Draws = dict[str, Tensor]


@dataclass(frozen=True)
class Scene:
    """A batch of images, described without their pixels.

    Parameters
    ----------
    count, height, width
        How many images there are, and their size in pixels.
    saliency
        Log-density maps, (count, h, w) float32 on the CPU. Each spans its whole image.
    indices
        The images' positions in their data set, (count,), for recorded fixations.
    """

    count: int
    height: int
    width: int
    saliency: Tensor | None = None
    indices: Tensor | None = None

    def whole(self, views: int) -> Tensor:
        """The whole image as a box (left, top, right, bottom) per view: (views, count, 4)."""
        box = torch.tensor([0.0, 0.0, self.width, self.height], dtype=torch.float32)
        return box.expand(views, self.count, 4)
