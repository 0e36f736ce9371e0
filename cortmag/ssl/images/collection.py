"""Sets of decoded images, and the splits that a run trains and is scored on."""

from __future__ import annotations

import hashlib
import os
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from cortmag.errors import InputError
from cortmag.ssl.images.cache import CachedImages
from cortmag.storage import digest

Indices = ArrayLike | Tensor | slice


def as_index(indices: Indices) -> NDArray[np.int64] | slice:
    """Positions in a form that numpy indexes with, keeping the first axis."""
    if isinstance(indices, slice):
        return indices
    positions = np.asarray(indices.cpu() if isinstance(indices, Tensor) else indices)
    if positions.ndim != 1 or (positions.size and positions.dtype.kind not in "iu"):
        raise InputError(
            "indices must be a slice or a sequence of whole numbers, "
            f"not {positions.dtype} of shape {positions.shape}."
        )
    return positions.astype(np.int64)


class ImageSet:
    """Square RGB images in a fixed order, read from the cache. It pickles without its pixels.

    Attributes
    ----------
    labels
        Each image's position in the collection's `classes`, or None.
    """

    def __init__(
        self,
        cached: CachedImages,
        labels: NDArray[np.int64] | None = None,
        rows: NDArray[np.int64] | None = None,
    ) -> None:
        self._cached = cached
        self._rows = np.arange(len(cached.index), dtype=np.int64) if rows is None else rows
        self.labels = labels

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return f"<ImageSet of {len(self)} images, {self.size} px>"

    @property
    def size(self) -> int:
        """The side of every image, in pixels."""
        return int(self._cached.pixels.shape[-1])

    @property
    def names(self) -> list[str]:
        """Each image's path below its split's folder, or its position in a packed data set."""
        return [os.fsdecode(name) for name in self._cached.index["name"][self._rows]]

    @property
    def original_sizes(self) -> NDArray[np.int64]:
        """Each image's upright (width, height) before it was resized and cropped: (count, 2)."""
        sides = [self._cached.index[side][self._rows] for side in ("width", "height")]
        return np.stack(sides, axis=1).astype(np.int64)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the pixels and labels, in order. Paths and dates play no part."""
        content = hashlib.sha256(self._cached.index["checksum"][self._rows].tobytes())
        if self.labels is not None:
            content.update(self.labels.astype("<i8").tobytes())
        return content.hexdigest()[:16]

    def read(self, indices: Indices) -> Tensor:
        """Copy out the images at these positions: uint8, (len(indices), 3, size, size)."""
        rows = self._rows[as_index(indices)]
        return torch.from_numpy(np.asarray(self._cached.pixels).take(rows, axis=0))

    def select(self, indices: Indices) -> ImageSet:
        """The images at these positions as a set of their own, without copying pixels."""
        chosen = as_index(indices)
        labels = None if self.labels is None else self.labels[chosen]
        return ImageSet(self._cached, labels, self._rows[chosen])


def without_labels(images: ImageSet) -> ImageSet:
    """The same images, as pretraining sees them."""
    return ImageSet(images._cached, None, images._rows)


def split_by_class(
    images: ImageSet, classes: tuple[str, ...], fraction: float, name: str
) -> tuple[ImageSet, ImageSet]:
    """The images to keep, and `fraction` of each class to score on.

    The hash of each file decides, so names, order and size do not matter, and copies of one file
    stay on one side.
    """
    sources = images._cached.index["source"][images._rows]
    held = np.zeros(len(images), dtype=bool)
    for label, class_name in enumerate(classes):
        members = images.labels == label
        distinct = np.unique(sources[members])
        if len(distinct) < 2:
            raise InputError(
                f'{name}: class "{class_name}" needs at least 2 different images, to train on one '
                "and score on the other. Add images to it, or remove it."
            )
        count = min(max(round(fraction * len(distinct)), 1), len(distinct) - 1)
        held[members] = sources[members] < distinct[count]
    return images.select(np.flatnonzero(~held)), images.select(np.flatnonzero(held))


@dataclass(frozen=True)
class ImageCollection:
    """The images of a run, as `load_images` returns them.

    Attributes
    ----------
    name
        What results call these images.
    unlabeled
        The images to pretrain on.
    train, test
        The images that a probe is fitted to and scored on. Both are None without labels.
    classes
        The name of each label.
    is_synthetic
        Whether cortmag generated the images.
    """

    name: str
    unlabeled: ImageSet
    train: ImageSet | None = None
    test: ImageSet | None = None
    classes: tuple[str, ...] = ()
    is_synthetic: bool = False

    @property
    def fingerprint(self) -> str:
        """A hash of every split's pixels and labels, which a copy of the images shares."""
        splits = (self.unlabeled, self.train, self.test)
        return digest([None if split is None else split.fingerprint for split in splits])

    def hold_out(self, fraction: float) -> ImageCollection:
        """Put a fixed part of each class of `train` in the place of `test`, for tuning.

        `unlabeled` stays as it is, so tuning pretrains on the same images as the final run.

        Examples
        --------
        >>> from cortmag.ssl.images import load_images
        >>> tuning = load_images("synthetic:64", size=32).hold_out(0.25)
        >>> len(tuning.train), len(tuning.test)
        (30, 10)
        """
        if not 0 < fraction < 1:
            raise InputError(f"The fraction to hold out must lie between 0 and 1, not {fraction}.")
        if self.train is None:
            raise InputError(
                f"{self.name} has no labels, so there is nothing to hold out. "
                "Sort the images into one folder per class, or hold nothing out."
            )
        train, validation = split_by_class(self.train, self.classes, fraction, self.name)
        return replace(self, train=train, test=validation)
