"""Meshes, per-vertex maps and regions from the files that retinotopy software writes."""

from __future__ import annotations

import gzip
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile

import nibabel as nib
import numpy as np
from nibabel.filebasedimages import ImageFileError
from nibabel.freesurfer import io as freesurfer
from numpy.typing import ArrayLike, NDArray

from cortmag.errors import InputError, require_choice
from cortmag.retinotopy.models import Array
from cortmag.storage import PathLike, as_path

MAX_VERTICES = 5_000_000
MAX_MEGABYTES = 1000

Faces = NDArray[np.intp]
Source = PathLike | ArrayLike

_IMAGES = (".gii", ".gii.gz", ".mgh", ".mgz", ".nii", ".nii.gz")
_MORPH_MAGIC = b"\xff\xff\xff"
_DAMAGE = (
    *(ImageFileError, ExpatError, BadZipFile, zlib.error, EOFError, OSError),
    *(ValueError, IndexError, KeyError, TypeError, OverflowError),
)


def is_path(source: object) -> bool:
    return isinstance(source, str) or hasattr(source, "__fspath__")


def split_selector(source: object) -> tuple[Path, str | None]:
    """A file, and what follows its colon: "results.mat:ecc" names one of the arrays in it."""
    path = as_path(str(source))
    match = re.fullmatch(r"(.{2,}):([\w. -]+)", str(path))
    return (Path(match[1]), match[2]) if match and not path.exists() else (path, None)


@contextmanager
def _reading(path: Path, what: str) -> Iterator[None]:
    if not path.stat().st_size:
        raise InputError(f"{path} is empty.")
    if path.stat().st_size > MAX_MEGABYTES * 1e6:
        raise InputError(f"{path} is over the limit of {MAX_MEGABYTES} MB.")
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{path} cannot be read as {what}: {error}") from error


def read_mesh(source: PathLike) -> tuple[Array, Faces]:
    """The coordinates in mm and the triangles of a FreeSurfer or GIFTI surface."""
    path = as_path(source)
    if word := re.search(r"(?<![a-z])(inflated|sphere|flat)(?![a-z])", path.name.lower()):
        raise InputError(
            f'{path} is named "{word[0]}", and such a surface does not keep the areas of the '
            "cortex. Give the white and pial surfaces, or the mid-thickness one."
        )
    with _reading(path, "a FreeSurfer or GIFTI surface"):
        if path.name.endswith(_IMAGES):
            image: Any = nib.load(path)
            if not isinstance(image, nib.GiftiImage):
                raise InputError(f"{path} holds values, not a surface.")
            points, faces = image.agg_data(("pointset", "triangle"))
        else:
            points, faces = freesurfer.read_geometry(path)
        points, faces = np.asarray(points, np.float64), np.asarray(faces, np.intp)
    if points.shape[1:] != (3,) or faces.shape[1:] != (3,) or not len(faces):
        raise InputError(f"{path} holds no surface: it needs coordinates and triangles.")
    if len(points) > MAX_VERTICES:
        raise InputError(f"{path} is over the limit of {MAX_VERTICES:,} vertices.")
    if faces.min() < 0 or faces.max() >= len(points) or not np.isfinite(points).all():
        raise InputError(f"{path} has triangles whose vertices are missing or not finite.")
    size = np.ptp(points, axis=0).max()
    if not 20 <= size <= 500:
        raise InputError(
            f"{path} is {size:.3g} units across, so they cannot be the millimetres of a human "
            "cortex. Convert its coordinates to mm."
        )
    return points, faces


def read_values(source: Source, count: int, what: str) -> Array:
    """One number for each of `count` vertices, from a file or an array."""
    name, values = (str(source), _read_array(source)) if is_path(source) else (what, source)
    array: Any = np.ma.asarray(values).squeeze()
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} does not hold real numbers.")
    # FreeSurfer folds long vectors into several dimensions to fit NIfTI's limits.
    is_folded = array.ndim > 1 and array.size == count and name.endswith((".nii", ".nii.gz"))
    if array.ndim != 1 and not is_folded:
        raise InputError(
            f"{name} has shape {array.shape}, not one value for each of the surface's {count:,} "
            "vertices. Sample a volume onto the surface first, or save one column."
        )
    if array.size != count:
        raise InputError(
            f"{name} has {array.size:,} values, but the surface has {count:,} vertices. Both must "
            "be of the same hemisphere and the same space, native or fsaverage."
        )
    return np.asarray(array.astype(np.float64).filled(np.nan)).ravel(order="F")


def _read_array(source: object) -> Any:
    path, selector = split_selector(source)
    with _reading(path, "a value for each vertex"):
        if path.suffix in (".npy", ".npz"):
            with path.open("rb") as file:
                loaded = np.load(file, allow_pickle=False)
                return _select(loaded, selector, path) if isinstance(loaded, Mapping) else loaded
        if path.suffix == ".mat":
            return _read_matlab(path, selector)
        if path.name.endswith(_IMAGES):
            return _select(_frames(path), selector, path)
        with path.open("rb") as file:
            if file.read(3) != _MORPH_MAGIC:
                raise InputError(
                    f"{path} is not a FreeSurfer morph file, nor named as a GIFTI, MGH, MGZ, "
                    "NIfTI, MATLAB or NumPy file."
                )
        return freesurfer.read_morph_data(path)


def _frames(path: Path) -> dict[str, Any]:
    """The maps in a GIFTI, MGH or NIfTI file, numbered from 1."""
    image: Any
    if path.suffix in (".mgh", ".mgz"):
        # nib.load leaves these files open.
        with (gzip.open if path.suffix == ".mgz" else open)(path, "rb") as file:
            image = nib.MGHImage.from_bytes(file.read())
    else:
        image = nib.load(path)
    if isinstance(image, nib.GiftiImage):
        maps = [array.data for array in image.darrays]
    else:
        data = np.asarray(image.dataobj)
        maps = list(np.moveaxis(data, 3, 0)) if data.ndim == 4 else [data]
    return {str(number): values for number, values in enumerate(maps, 1)}


def _read_matlab(path: Path, selector: str | None) -> Any:
    import h5py  # type: ignore[import-untyped, unused-ignore]
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    def flattened(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
        for name, value in fields.items():
            if isinstance(value, Mapping):
                yield from flattened(value, f"{prefix}{name}.") if name[0] != "#" else ()
            elif not name.startswith("__"):
                yield prefix + name, value

    if h5py.is_hdf5(path):  # MATLAB's -v7.3.
        with h5py.File(path, "r") as file:
            return _select(dict(flattened(file)), selector, path)[()]
    try:
        return _select(dict(flattened(loadmat(path, simplify_cells=True))), selector, path)
    except MatReadError as error:
        raise InputError(f"{path} cannot be read as a MATLAB file: {error}") from error


def _select(arrays: Mapping[str, Any], selector: str | None, path: Path) -> Any:
    names = list(arrays)
    if selector is None and len(names) > 1:
        raise InputError(
            f"{path} holds several arrays: {', '.join(names[:20])}. "
            f'Name one after a colon, as in "{path.name}:{names[0]}".'
        )
    if selector is not None:
        require_choice(f"array of {path}:", selector, names)
    return arrays[selector or names[0]]


def read_labels(source: Source, count: int) -> tuple[Array, dict[str, float]]:
    """Each vertex's label, and the labels' names where the file has any."""
    path = split_selector(source)[0] if is_path(source) else Path()
    if path.suffix == ".label":
        with _reading(path, "a FreeSurfer label"):
            vertices = np.atleast_1d(freesurfer.read_label(path))
        if not len(vertices) or vertices.min() < 0 or vertices.max() >= count:
            raise InputError(
                f"{path} does not fit the surface, which has vertices 0 to {count - 1:,}. Both "
                "must be of the same hemisphere and the same space, native or fsaverage."
            )
        name = re.sub(r"^[lr]h\.", "", path.stem)
        return np.isin(np.arange(count), vertices).astype(np.float64), {name: 1}
    if path.suffix == ".annot":
        with _reading(path, "a FreeSurfer annotation"):
            try:
                codes, _, names = freesurfer.read_annot(path)
            except Exception as error:  # nibabel raises the base class for a bad colour table.
                raise ValueError(error) from error
        named = {name.decode(errors="replace"): float(i) for i, name in enumerate(names)}
        return read_values(codes, count, str(path)), named
    values = read_values(source, count, "labels")
    if not path.name.endswith((".gii", ".gii.gz")):
        return values, {}
    image: Any = nib.load(path)
    return values, {name: key for key, name in image.labeltable.get_labels_as_dict().items()}
