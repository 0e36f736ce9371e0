"""The torch definition of reading an image at points between its pixels."""

import torch
from torch import Tensor
from torch.nn import functional


def sample(images: Tensor, points: Tensor) -> Tensor:
    """Images (B, C, H, W) at points (B, h, w, 2) of x, y in pixels: bilinear, black outside."""
    height, width = images.shape[2:]
    x, y = points.unbind(-1)
    grid = torch.stack([x * (2 / width) - 1, y * (2 / height) - 1], dim=-1)
    return functional.grid_sample(images, grid, align_corners=False)


def pyramid_levels(height: int, width: int) -> int:
    """How many resolutions anti-aliasing draws on. The last is at least 2 pixels a side."""
    return max(1, min(height, width).bit_length() - 1)


def sample_antialiased(images: Tensor, points: Tensor, depth: Tensor) -> Tensor:
    """Like `sample`, from a pyramid: `depth` (B, 1, h, w) is log2 of the pixels between samples."""
    levels = pyramid_levels(*images.shape[2:])
    depth = depth.clamp(0, levels - 1)
    views = (1 - depth).clamp(min=0) * sample(images, points)
    for level in range(1, levels):
        images = _halve(_halve(images).mT).mT
        views = views + (1 - (depth - level).abs()).clamp(min=0) * sample(images, points / 2**level)
    return views


def _halve(images: Tensor) -> Tensor:
    """Halve the last axis with the filter (1, 3, 3, 1) / 8, repeating the edge."""
    padded = functional.pad(images, (1, 1 + images.shape[-1] % 2, 0, 0), mode="replicate")
    outer, inner = padded[..., :-3:2] + padded[..., 3::2], padded[..., 1:-2:2] + padded[..., 2:-1:2]
    return (outer + 3 * inner) / 8
