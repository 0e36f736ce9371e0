"""Turning what users pass into checked tensors."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from cortmag.errors import InputError
from cortmag.ssl.images.decode import as_rgb
from cortmag.ssl.views.scene import Scene

Images: TypeAlias = Tensor | Image.Image | Sequence[Tensor | Image.Image]
Size: TypeAlias = int | Sequence[int]
Range: TypeAlias = float | Sequence[float]

MAX_SIDE = 16_384
_ROUNDING = 1e-3


def as_batch(images: Images) -> tuple[Tensor, bool]:
    """Images as (B, C, H, W), uint8 or float in [0, 1], and whether just one was given."""
    batch = _as_tensor(images)
    single = batch.ndim == 3
    if batch.ndim not in (3, 4) or batch.shape[-3] not in (1, 3):
        hint = " Move the channels with images.movedim(-1, -3)."
        raise InputError(
            "Images must have the shape (C, H, W) or (B, C, H, W), with 1 or 3 channels, but have "
            f"{tuple(batch.shape)}.{hint if batch.ndim > 2 and batch.shape[-1] in (1, 3) else ''}"
        )
    as_size(batch.shape[-2:], "The images' size")
    if batch.dtype != torch.uint8 and not batch.is_floating_point():
        raise InputError(
            f"Images must have the dtype uint8 or a float one, but have {batch.dtype}."
        )
    if batch.is_floating_point() and batch.numel():
        low, high = (float(end) for end in batch.detach().aminmax())
        if math.isnan(low):
            raise InputError("The images contain NaN.")
        if low < -_ROUNDING or high > 1 + _ROUNDING:
            raise InputError(
                f"Float images must lie in the range [0, 1], but span [{low:.4g}, {high:.4g}]. "
                "Divide by 255 first, and normalise only after making views."
            )
    return (batch[None] if single else batch), single


def _as_tensor(images: Any) -> Tensor:
    if isinstance(images, Tensor):
        return images.as_subclass(Tensor)
    if isinstance(images, Image.Image):
        pixels = torch.from_numpy(np.array(as_rgb(images))).movedim(-1, 0)
        return pixels[:1] if Image.getmodebase(images.mode) == "L" else pixels
    if isinstance(images, list | tuple) and images:
        tensors = [_as_tensor(image) for image in images]
        if len({(tensor.shape, tensor.dtype) for tensor in tensors}) > 1:
            raise InputError("Images in a list must share one shape and dtype. Pass them singly.")
        return torch.stack(tensors)
    raise InputError(
        f"Images must be tensors or PIL images, but are of type {type(images).__name__}."
    )


def as_size(size: Size, name: str = "size") -> tuple[int, int]:
    """A side or a (height, width) pair, as (height, width)."""
    sides = tuple(size) if isinstance(size, Sequence) else (size, size)
    if len(sides) != 2 or not all(2 <= side <= MAX_SIDE and side % 1 == 0 for side in sides):
        raise InputError(f"{name} must be 2 to {MAX_SIDE} whole pixels a side, but is {sides}.")
    return int(sides[0]), int(sides[1])


def as_range(name: str, bounds: Range, most: float = math.inf) -> tuple[float, float]:
    """A positive number or a (low, high) pair, as (low, high)."""
    ends = tuple(bounds) if isinstance(bounds, Sequence) else (bounds, bounds)
    if len(ends) != 2 or not 0 < ends[0] <= ends[1] <= most or math.isinf(ends[1]):
        limit = "" if math.isinf(most) else f" and at most {most:g}"
        raise InputError(
            f"{name} must be a number or a (low, high) pair, above 0{limit}, but is {bounds}."
        )
    return float(ends[0]), float(ends[1])


def as_share(name: str, value: float, most: float = 1.0) -> float:
    """A number from 0 to `most`."""
    if not 0 <= value <= most:
        raise InputError(f"{name} must be from 0 to {most:g}, but is {value}.")
    return float(value)


def as_points(points: Any, name: str = "fixations") -> Tensor:
    """Points as (N, 2) finite x, y."""
    tensor: Tensor = torch.atleast_2d(torch.as_tensor(points, dtype=torch.float32))
    if tensor.ndim != 2 or tensor.shape[1] != 2 or not tensor.isfinite().all():
        raise InputError(
            f"{name} must be finite x, y pairs of shape (B, 2), but are {tuple(tensor.shape)}"
            f"{'' if tensor.isfinite().all() else ' with NaN or infinity'}."
        )
    return tensor


def per_view(name: str, values: float | Tensor, rows: int) -> Tensor:
    """One positive number, or one per view, as (rows,)."""
    tensor = torch.as_tensor(values, dtype=torch.float32).flatten()
    if len(tensor) not in (1, rows) or not (tensor.isfinite() & (tensor > 0)).all():
        raise InputError(f"{name} must be one number above 0, or {rows} of them, but is {values}.")
    return tensor.expand(rows)


def describe(batch: Tensor, saliency: Any = None, indices: Any = None) -> Scene:
    """The scene of a checked batch, with its saliency maps and indices checked against it."""
    count, _, height, width = batch.shape
    if indices is not None:
        indices = torch.as_tensor(indices, device="cpu").flatten()
        if len(indices) != count:
            raise InputError(f"There are {len(indices)} indices for {count} images.")
    if saliency is not None:
        saliency = _as_maps(saliency, count, width / height)
    return Scene(count, height, width, saliency, indices)


def _as_maps(saliency: Any, count: int, aspect: float) -> Tensor:
    maps = torch.as_tensor(saliency).detach().to("cpu", torch.float32)
    shape = tuple(maps.shape)
    maps = maps[None] if maps.ndim == 2 else maps.squeeze(1) if maps.ndim == 4 else maps
    if maps.ndim != 3 or len(maps) != count:
        raise InputError(
            f"The saliency maps do not match the images: {count} images need the shape "
            f"({count}, h, w), but the maps have {shape}."
        )
    if (maps.shape[2] / maps.shape[1] - 1) * (aspect - 1) < -0.05:
        raise InputError(
            f"The saliency maps, of shape {shape}, do not match the images: one is wide and the "
            "other tall. Give maps as (rows, columns)."
        )
    unusable = ~(maps.numpy().max(axis=(1, 2)) < math.inf)
    if unusable.any():
        raise InputError(f"Saliency map {unusable.argmax()} contains NaN or +inf.")
    return maps
