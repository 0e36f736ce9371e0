"""Areas and neighbours on a triangle mesh."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from cortmag.retinotopy.models import Array
from cortmag.retinotopy.surfaces.files import Faces

Mask = NDArray[np.bool_]


def vertex_areas(points: Array, faces: Faces) -> Array:
    """A third of the area of each vertex's triangles."""
    a, b, c = (points[corner] for corner in faces.T)
    triangles = np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2
    return np.asarray(np.bincount(faces.ravel(), np.repeat(triangles / 3, 3), len(points)))


def nearest_good(
    points: Array, faces: Faces, region: Mask, good: Mask, reach_mm: float
) -> NDArray[np.intp]:
    """Each vertex's nearest good vertex along the region's edges, or -1 in a wide gap.

    A gap is wide if some of it lies over `reach_mm` from any good vertex. Distance through
    space would not do, as it jumps between the banks of a sulcus.
    """
    touching = faces[region[faces].any(axis=1)]
    edges = np.concatenate([touching[:, pair] for pair in ([0, 1], [1, 2], [2, 0])])
    edges = np.sort(edges[region[edges].all(axis=1)], axis=1)
    start, end = np.divmod(np.unique(edges[:, 0] * len(points) + edges[:, 1]), len(points))
    lengths = np.linalg.norm(points[start] - points[end], axis=1)
    places = (start.astype(np.int32), end.astype(np.int32))
    graph = coo_array((lengths, places), shape=(len(points), len(points))).tocsr()

    def nearest(among: Mask) -> NDArray[np.intp]:
        options = {"return_predecessors": True, "limit": reach_mm, "min_only": True}
        *_, sources = dijkstra(graph, directed=False, indices=np.flatnonzero(among), **options)
        return np.asarray(np.maximum(sources, -1), np.intp)

    sources = nearest(good)
    # The rim of a wide gap goes with the gap, or all of it would pile up in the outermost band.
    if (far := region & (sources < 0)).any():
        sources[~good & (nearest(far) >= 0)] = -1
    return sources
