"""Data sets that might have been observed instead, varying only what is independent."""

from __future__ import annotations

from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray

from cortmag.errors import InputError
from cortmag.retinotopy.fitting.observations import Observations, Vertices, area_between
from cortmag.retinotopy.models import Array

# With fewer people than this, their spread is too poorly known to resample.
MIN_PEOPLE = 5
PATCH_MM = 8.0
_TREND_DEGREE = 3


def pools_people(data: Observations) -> bool:
    return data.people is not None and data.people.max() + 1 >= MIN_PEOPLE


def resampled_unit(data: Observations) -> str:
    """What the bootstrap takes to be independent."""
    return "patches" if data.vertices else "people" if pools_people(data) else "rows"


def student_factors(dof: float, count: int, generator: np.random.Generator) -> Array:
    """A factor for each resample that allows for the spread itself being an estimate.

    It turns normal deviations into Student's t. Without it, small samples give narrow intervals.
    """
    return np.sqrt(dof / generator.chisquare(dof, (count, 1)))


def resample(
    data: Observations, fitted: Array, leverage: Array, count: int, generator: np.random.Generator
) -> Array:
    """`count` rows of new observations, by the wild bootstrap.

    Each independent unit keeps its own residuals, times one random factor. So noise may grow
    with eccentricity, and the design stays as it was.
    """
    if data.vertices:
        return data.observed + _patch_deviations(data, data.vertices, count, generator)
    if data.people is not None and pools_people(data):
        units, dof = data.people, int(data.people.max())
        residuals = (data.observed - fitted) * np.sqrt((dof + 1) / dof)
    else:
        units, dof = np.arange(len(fitted)), round(len(fitted) - leverage.sum())
        # A fit is drawn towards its points, the outermost most of all, which shrinks residuals.
        residuals = (data.observed - fitted) / np.maximum(1 - leverage, 0.05) ** 0.75
    factors = generator.standard_normal((count, units.max() + 1))[:, units]
    return fitted + residuals * factors * student_factors(dof, count, generator)


def _patch_deviations(
    data: Observations, vertices: Vertices, count: int, generator: np.random.Generator
) -> Array:
    """How the areas move when each patch's departure from a smooth map changes sign at random.

    Drawing patches with replacement would not do: a hemisphere is measured whole, so its area
    does not vary. What varies is the eccentricity assigned to each part of it.
    """
    assert vertices.position is not None
    level = np.log(vertices.eccentricity + 1)  # Roughly proportional to cortical distance.
    patches = _patches(vertices.position)
    basis = _smooth_basis(vertices.position)
    trend = basis @ (basis.T @ level)
    # The trend absorbs part of each patch's noise; this is the share of a patch's sum it leaves.
    sums = np.stack([np.bincount(patches, column) for column in basis.T])
    kept = 1 - np.sum(sums**2) / len(level)
    sizes = np.bincount(patches)
    dof = kept * sizes.sum() ** 2 / np.sum(sizes**2)
    if dof < 2:
        raise InputError(f"it covers too few patches of {PATCH_MM:g} mm to resample")
    lower, upper = np.log(data.lower + 1), np.log(data.x + 1)
    # Nothing can leave the table through its inner end, since nothing can enter there.
    lower[data.lower <= vertices.eccentricity.min()] = -np.inf
    signs = generator.choice([-1.0, 1.0], (count, len(sizes)))
    kept_areas, flipped_areas = (
        np.stack(
            [area_between(e[own], vertices.area[own], lower, upper) for own in _masks(patches)]
        )
        for e in (level, 2 * trend - level)
    )
    deviations: Array = signs @ (kept_areas - flipped_areas) / 2
    return deviations / np.sqrt(kept) * student_factors(dof, count, generator)


def _patches(position: Array) -> NDArray[np.intp]:
    cubes = np.floor((position - position.mean(axis=0)) / PATCH_MM + 0.5)
    return np.unique(cubes, axis=0, return_inverse=True)[1].ravel()


def _masks(patches: NDArray[np.intp]) -> list[NDArray[np.bool_]]:
    return [patches == patch for patch in range(patches.max() + 1)]


def _smooth_basis(position: Array) -> Array:
    """Orthonormal columns that span the low-order polynomials in x, y and z."""
    centred = position - position.mean(axis=0)
    factors = np.column_stack([np.ones(len(position)), centred / (centred.std() or 1)])
    terms = combinations_with_replacement(range(4), _TREND_DEGREE)
    monomials = np.column_stack([factors[:, list(term)].prod(axis=1) for term in terms])
    basis, sizes, _ = np.linalg.svd(monomials, full_matrices=False)
    return np.asarray(basis[:, sizes > 1e-8 * sizes[0]])
