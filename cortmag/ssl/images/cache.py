"""Decode images once, in parallel, into files that every process maps."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from PIL import Image, ImageOps

from cortmag.errors import InputError
from cortmag.ssl.images.decode import Original
from cortmag.storage import atomic, digest

Progress = Callable[[int, int], None]

_VERSION = 1  # Raise it when the same files would decode to other pixels or another index.
_CHUNK = 128


def cache_folder() -> Path:
    """Where decoded images, downloads and saliency maps are kept."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "cortmag"
    return Path(os.environ.get("CORTMAG_CACHE") or default).expanduser().absolute()


@dataclass(frozen=True)
class Listing:
    """Images that are yet to be decoded. `stamp` changes whenever any of them may have."""

    location: str
    stamp: str
    names: Sequence[str]
    open: Callable[[int], Original]


class CachedImages:
    """One cache entry, mapped. It pickles as its path.

    `pixels` is (count, 3, size, size). `index` has a record per image: its `name`, its full
    `width` and `height`, a hash of its `source` bytes and a `checksum` of its decoded pixels.
    """

    def __init__(self, stem: Path) -> None:
        self.stem = stem
        self.index: NDArray[np.void] = np.load(f"{stem}-index.npy", mmap_mode="r")
        self.pixels: NDArray[np.uint8] = np.load(f"{stem}-pixels.npy", mmap_mode="r")

    def __reduce__(self) -> tuple[Any, ...]:
        return CachedImages, (self.stem,)


def stamp_files(paths: Iterable[Path]) -> str:
    """A hash that changes when a file is added, removed, renamed or written to."""
    stamp = hashlib.sha256()
    for path in paths:
        # Copying tools restore the modification time, but cannot restore the change time.
        status = path.stat()
        stamp.update(repr((str(path), status.st_size, status.st_mtime, status.st_ctime)).encode())
    return stamp.hexdigest()[:16]


def decode_once(listing: Listing, size: int, progress: Progress | None) -> CachedImages:
    """Map the listing's cache entry, making it first if no job has yet."""
    folder = cache_folder() / "images" / digest([listing.location, size, _VERSION])
    stem = folder / listing.stamp
    if cached := _map_if_whole(stem):
        return cached
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if cached := _map_if_whole(stem):
            return cached
        # Anything here was left by a killed job, or decoded from files that have since changed.
        shutil.rmtree(folder, ignore_errors=True)
        require_space(folder.parent, len(listing.names) * 3 * size * size)
        _write_entry(listing, size, stem, progress)
        return CachedImages(stem)


def require_space(folder: Path, needed: int) -> None:
    """Refuse before long work that would end on a full disk."""
    free = shutil.disk_usage(folder).free
    if needed > free:
        elsewhere = "set CORTMAG_CACHE to" if folder.is_relative_to(cache_folder()) else "write to"
        raise InputError(
            f"{folder} has {free / 1e9:.1f} GB free, and {needed / 1e9:.1f} GB are needed. "
            f"Free some space, or {elsewhere} a folder on a larger disk."
        )


def _map_if_whole(stem: Path) -> CachedImages | None:
    try:
        return CachedImages(stem)
    except (FileNotFoundError, EOFError, ValueError):
        return None


def _write_entry(listing: Listing, size: int, stem: Path, progress: Progress | None) -> None:
    count = len(listing.names)
    longest = max(len(os.fsencode(name)) for name in listing.names)
    record = [("width", "<u4"), ("height", "<u4"), ("source", "<u8"), ("checksum", "<u8")]
    index = np.zeros(count, [("name", f"S{longest}"), *record])

    def decode(row: int) -> bytes:
        original = listing.open(row)
        square = ImageOps.fit(original.picture, (size, size), Image.Resampling.BICUBIC)
        planes = b"".join(band.tobytes() for band in square.split())
        name = os.fsencode(listing.names[row])
        index[row] = (name, *original.full_size, _hash(original.content), _hash(planes))
        return planes

    # Written, not mapped: a full disk then raises an error where a map would kill the process.
    with (
        atomic(f"{stem}-pixels.npy") as partial,
        partial.open("wb") as file,
        ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool,
    ):
        layout = {"descr": "|u1", "fortran_order": False, "shape": (count, 3, size, size)}
        np.lib.format.write_array_header_1_0(file, layout)
        for start in range(0, count, _CHUNK):
            stop = min(start + _CHUNK, count)
            file.writelines(pool.map(decode, range(start, stop)))
            if progress:
                progress(stop, count)
    with atomic(f"{stem}-index.npy") as partial:
        np.save(partial, index)


def _hash(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8])
