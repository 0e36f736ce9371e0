"""Folders of image files: flat, one folder per class, or unlabeled/, train/ and test/."""

import difflib
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from cortmag.errors import InputError, did_you_mean
from cortmag.ssl.images.cache import Listing, Progress, decode_once, stamp_files
from cortmag.ssl.images.collection import ImageCollection, ImageSet, split_by_class, without_labels
from cortmag.ssl.images.decode import SUFFIXES, open_image

SPLITS = ("unlabeled", "train", "test")
TEST_FRACTION = 0.2

_VALIDATION = ("val", "valid", "validation")
_HIDDEN = (".", "__MACOSX", "@eaDir")


def load_folder(root: Path, size: int, progress: Progress | None) -> ImageCollection:
    """Check the folder's layout, then decode each of its splits."""
    parts = _find_parts(root)
    classes = _find_classes(parts)
    sets = {}
    for split, (folder, names) in parts.items():
        labels = None
        if split != "unlabeled":
            label_of = {name: label for label, name in enumerate(classes)}
            labels = np.array([label_of[_top(name)] for name in names], dtype=np.int64)
        sets[split] = ImageSet(decode_once(_listing(folder, names, size), size, progress), labels)

    if "train" in sets and "test" not in sets:
        sets["train"], sets["test"] = split_by_class(
            sets["train"], classes, TEST_FRACTION, str(parts["train"][0])
        )
    if "unlabeled" not in sets:
        sets["unlabeled"] = without_labels(sets["train"])
    name = root.resolve().name
    return ImageCollection(name, sets["unlabeled"], sets.get("train"), sets.get("test"), classes)


def _listing(folder: Path, names: list[str], size: int) -> Listing:
    resolved = folder.resolve()
    stamp = stamp_files(resolved / name for name in names)
    # Twice the size, so that the JPEG decoder's coarse shrinking does not show.
    return Listing(str(resolved), stamp, names, lambda i: open_image(folder / names[i], 2 * size))


def _image_names(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[str]:
    """The path of every image below `folder`, in the same order on every system."""
    if (resolved := folder.resolve()) in above:
        raise InputError(f"{folder} links to a folder that contains it. Remove the link.")
    with os.scandir(folder) as entries:
        visible = sorted((e.name, e.is_dir()) for e in entries if not e.name.startswith(_HIDDEN))
    for name, is_folder in visible:
        if is_folder:
            yield from (f"{name}/{n}" for n in _image_names(folder / name, (*above, resolved)))
        elif Path(name).suffix.lower() in SUFFIXES:
            yield name


def _top(name: str) -> str:
    """The folder that a path starts with, or "" for a bare file name."""
    return name.partition("/")[0] if "/" in name else ""


def _find_parts(root: Path) -> dict[str, tuple[Path, list[str]]]:
    """For each split that is present, its folder and the images below it."""
    names = list(_image_names(root))
    if not names:
        raise InputError(
            f"{root} holds no images. Put JPEG, PNG, BMP, GIF, TIFF or WebP files in it, "
            "or name another folder."
        )
    below: dict[str, list[str]] = {}
    for name in names:
        below.setdefault(_top(name), []).append(name.partition("/")[2] or name)
    if "" in below and len(below) > 1:
        raise InputError(
            f"{root} holds both images ({below[''][0]}) and folders of images ({max(below)}/). "
            "Move the loose images into a folder or out of the way, or, to use them all without "
            f"labels, move everything into {root / 'unlabeled'}."
        )
    if not _are_splits(below):
        return {"train" if len(below) > 1 else "unlabeled": (root, names)}

    for folder in below:
        if folder not in SPLITS:
            fix = did_you_mean(folder.lower(), SPLITS)
            if folder.lower() in _VALIDATION and "test" not in below:
                fix = 'To score on it, rename it "test".'
            raise InputError(f'{root / folder} holds images, but "{folder}" is not a split. {fix}')
    for split in SPLITS:
        if split not in below and (root / split).is_dir():
            raise InputError(f"{root / split} holds no images. Fill it or remove it.")
    return {split: (root / split, below[split]) for split in SPLITS if split in below}


def _are_splits(below: dict[str, list[str]]) -> bool:
    """Whether the folders are meant as splits, even misspelt. A class may be called "train"."""

    def resembles(folder: str, *splits: str) -> bool:
        return bool(difflib.get_close_matches(folder.lower(), splits, cutoff=0.7))

    return (
        any(resembles(folder, "unlabeled") for folder in below)
        or any(_top(names[0]) for folder, names in below.items() if folder.lower() in SPLITS)
        or all(resembles(folder, *SPLITS, *_VALIDATION) for folder in below)
    )


def _find_classes(parts: dict[str, tuple[Path, list[str]]]) -> tuple[str, ...]:
    labelled = [parts[split] for split in ("train", "test") if split in parts]
    if not labelled:
        return ()
    if "train" not in parts:
        raise InputError(f"{labelled[0][0]} has no train/ beside it. Add one, or remove test/.")
    classes = tuple(sorted({_top(name) for name in parts["train"][1]}))
    for folder, names in labelled:
        for name in names:
            if not _top(name):
                raise InputError(
                    f"{folder / name} has no class. Sort {folder} into one folder per class, "
                    "or put images without labels in unlabeled/."
                )
        for unknown in sorted({_top(name) for name in names}.difference(classes)):
            raise InputError(
                f"{folder / unknown} is a class that train/ lacks. {did_you_mean(unknown, classes)}"
            )
    if len(classes) < 2:
        raise InputError(
            f'{parts["train"][0]} has only one class, "{classes[0]}". Add another, '
            "or put images without labels in unlabeled/."
        )
    return classes
