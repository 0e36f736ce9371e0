"""From the name of some images to their collection."""

import os
from pathlib import Path

from cortmag.errors import InputError, did_you_mean
from cortmag.ssl.images.cache import Progress
from cortmag.ssl.images.collection import ImageCollection
from cortmag.ssl.images.folders import load_folder
from cortmag.ssl.images.published import load_published
from cortmag.ssl.images.synthetic import DEFAULT_COUNT, load_synthetic
from cortmag.storage import PathLike, as_path

NAMES = ("stl10", "cifar10", "synthetic")

_LARGEST_SIZE = 4096
_MOST_SYNTHETIC = 10_000_000


def load_images(
    source: PathLike, size: int = 96, *, progress: Progress | None = None
) -> ImageCollection:
    """Load a collection of images, decoding it into the cache the first time.

    Parameters
    ----------
    source
        A folder: flat, with one folder per class, or with ``unlabeled/``, ``train/`` and
        ``test/``. Or "stl10" or "cifar10" to download one, "stl10:DIR" or "cifar10:DIR" to read
        an existing copy, or "synthetic" or "synthetic:N" for N generated textures.
    size
        Each image's shorter side is resized to this many pixels, and the centre is cropped.
    progress
        Called with (done, total) while each split is decoded.

    Examples
    --------
    >>> images = load_images("synthetic:64", size=32)
    >>> images.unlabeled.read([0, 5]).shape
    torch.Size([2, 3, 32, 32])
    """
    if not isinstance(size, int) or not 1 <= size <= _LARGEST_SIZE:
        raise InputError(f"The image size must be 1 to {_LARGEST_SIZE} whole pixels, not {size!r}.")
    text = os.fspath(source)
    name, colon, detail = text.partition(":")
    if not isinstance(source, str) or name not in NAMES:
        return load_folder(_existing_folder(text), size, progress)
    if not colon and Path(name).is_dir():
        packed = "" if name == "synthetic" else f', or "{name}:{name}" if it has the official files'
        raise InputError(
            f'"{name}" is both a built-in name and a folder here. Write "./{name}" for the image '
            f"files in the folder{packed}. For the built-in images, rename the folder."
        )
    if name != "synthetic":
        return load_published(name, _existing_folder(detail) if colon else None, size, progress)
    if colon and not (detail.isdecimal() and 1 <= int(detail) <= _MOST_SYNTHETIC):
        raise InputError(
            f'"{text}" needs a number of images from 1 to {_MOST_SYNTHETIC}, as in "synthetic:500".'
        )
    return load_synthetic(int(detail) if colon else DEFAULT_COUNT, size, progress)


def _existing_folder(text: str) -> Path:
    folder = as_path(text)
    if text and folder.is_dir():
        return folder
    if folder.is_file():
        raise InputError(f"{folder} is a file. Name a folder of images; unpack an archive first.")
    hint = "Check the path." if len(folder.parts) > 1 else did_you_mean(text.lower(), NAMES)
    raise InputError(f'There is no folder "{text}", and no built-in images have that name. {hint}')
