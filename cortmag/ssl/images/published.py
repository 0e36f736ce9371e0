"""STL-10 and CIFAR-10, from the files that their authors publish."""

import pickle
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from PIL import Image

from cortmag.errors import InputError
from cortmag.ssl.images.cache import Listing, Progress, cache_folder, decode_once, stamp_files
from cortmag.ssl.images.collection import ImageCollection, ImageSet, without_labels
from cortmag.ssl.images.decode import Original

_UNPACKS_TO = {"stl10": "stl10_binary", "cifar10": "cifar-10-batches-py"}


def load_published(
    name: str, copy: Path | None, size: int, progress: Progress | None
) -> ImageCollection:
    """Read "stl10" or "cifar10" from an existing copy, or download it into the cache."""
    root = copy or _download(name)
    folder = root / _UNPACKS_TO[name] if (root / _UNPACKS_TO[name]).is_dir() else root
    return (_load_stl10 if name == "stl10" else _load_cifar10)(folder, size, progress)


def _download(name: str) -> Path:
    root = cache_folder() / "downloads"
    unpacked = root / _UNPACKS_TO[name]
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / f"{name}.lock"):
        if unpacked.is_dir():
            return root
        from torchvision.datasets import CIFAR10, STL10, utils

        dataset = STL10 if name == "stl10" else CIFAR10
        with tempfile.TemporaryDirectory(dir=root, prefix=".partial-") as partial:
            try:
                utils.download_and_extract_archive(dataset.url, partial, md5=dataset.tgz_md5)
            except (OSError, RuntimeError, HTTPException) as error:
                raise InputError(
                    f"Downloading {name} failed ({error}). Try again, or fetch {dataset.url} "
                    f'another way, unpack it into a folder DIR and name the images "{name}:DIR".'
                ) from error
            Path(partial, unpacked.name).rename(unpacked)
    return root


@contextmanager
def _reading(path: Path, name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, EOFError, KeyError, TypeError, pickle.UnpicklingError) as error:
        reason = "is missing" if isinstance(error, FileNotFoundError) else f"is damaged ({error})"
        raise InputError(
            f"{path} {reason}. Name a folder that holds a whole {_UNPACKS_TO[name]}/, "
            f'or use "{name}" alone to download it. For image files, name their folder alone.'
        ) from error


def _listing(files: Sequence[Path], images: NDArray[np.uint8]) -> Listing:
    """List an array of (count, height, width, 3) images that was read from `files`."""
    files = [file.resolve() for file in files]
    names = [str(position) for position in range(len(images))]
    return Listing(
        str(files[0]), stamp_files(files), names, lambda i: Original.of(Image.fromarray(images[i]))
    )


def _checked_labels(labels: Any, count: int, classes: Sequence[str]) -> NDArray[np.int64]:
    checked = np.asarray(labels, dtype=np.int64)
    if checked.shape != (count,) or checked.min() < 0 or checked.max() >= len(classes):
        raise ValueError(f"it should give one of {len(classes)} classes to each of {count} images")
    return checked


def _load_stl10(folder: Path, size: int, progress: Progress | None) -> ImageCollection:
    with _reading(folder / "class_names.txt", "stl10"):
        classes = tuple((folder / "class_names.txt").read_text("utf-8").split())
    listings, labels = {}, {}
    for split in ("unlabeled", "train", "test"):
        path = folder / f"{split}_X.bin"
        with _reading(path, "stl10"):
            columns = np.memmap(path, np.uint8, "r").reshape(-1, 3, 96, 96)
        listings[split] = _listing([path], columns.transpose(0, 3, 2, 1))  # Stored column-major.
        if split != "unlabeled":
            path = folder / f"{split}_y.bin"
            with _reading(path, "stl10"):
                from_one = np.fromfile(path, np.uint8).astype(np.int64)
                labels[split] = _checked_labels(from_one - 1, len(columns), classes)
    unlabeled, train, test = (
        ImageSet(decode_once(listing, size, progress), labels.get(split))
        for split, listing in listings.items()
    )
    return ImageCollection("stl10", unlabeled, train, test, classes)


class _ArraysOnly(pickle.Unpickler):
    """CIFAR-10 is published as pickles. This builds their arrays, and calls nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in {("numpy", "ndarray"), ("numpy", "dtype"), ("_codecs", "encode")}:
            return super().find_class(module, name)
        if name == "_reconstruct" and module in {"numpy.core.multiarray", "numpy._core.multiarray"}:
            return super().find_class("numpy._core.multiarray", name)
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}")


def _unpickle(path: Path) -> Any:
    with path.open("rb") as file:
        return _ArraysOnly(file, encoding="latin1").load()


def _load_cifar10(folder: Path, size: int, progress: Progress | None) -> ImageCollection:
    with _reading(folder / "batches.meta", "cifar10"):
        classes = tuple(map(str, _unpickle(folder / "batches.meta")["label_names"]))

    def read(*batch_names: str) -> tuple[Listing, NDArray[np.int64]]:
        files, images, labels = [folder / name for name in batch_names], [], []
        for path in files:
            with _reading(path, "cifar10"):
                batch = _unpickle(path)
                images.append(np.asarray(batch["data"], np.uint8).reshape(-1, 3, 32, 32))
                labels.append(_checked_labels(batch["labels"], len(images[-1]), classes))
        return _listing(files, np.concatenate(images).transpose(0, 2, 3, 1)), np.concatenate(labels)

    splits = read(*(f"data_batch_{number}" for number in range(1, 6))), read("test_batch")
    train, test = (ImageSet(decode_once(part, size, progress), labels) for part, labels in splits)
    return ImageCollection("cifar10", without_labels(train), train, test, classes)
