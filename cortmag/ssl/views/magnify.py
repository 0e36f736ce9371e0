"""Cortical magnification: the image as a radial map lays it out on the cortex."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from cortmag.errors import InputError
from cortmag.retinotopy import RadialMap, load_maps
from cortmag.ssl.views import cpu
from cortmag.ssl.views.fixations import Fixations, UniformFixations, inset
from cortmag.ssl.views.geometry import Geometry
from cortmag.ssl.views.inputs import (
    Images,
    Range,
    Size,
    as_batch,
    as_points,
    as_range,
    as_share,
    as_size,
    per_view,
)
from cortmag.ssl.views.kernels.warp import WarpPlan
from cortmag.ssl.views.sampling import pyramid_levels, sample, sample_antialiased
from cortmag.ssl.views.scene import Draws, Scene
from cortmag.ssl.views.transform import Transform, uniform
from cortmag.storage import PathLike

Maps: TypeAlias = RadialMap | PathLike | Sequence[RadialMap | PathLike]
_GRIDS_KEPT = 4


class Magnify(Transform):
    """Warp each image around a fixation. Draws `fixation`, `cover` and `map`.

    Parameters
    ----------
    radial_map
        A map, a bundled name, a file or a folder. Given several maps, each view draws one.
    size
        The view's side, or its (height, width). By default the image's.
    field_deg, extent
        The eccentricity, or the cortical distance, at the middle of the view's nearer edge. By
        default the map's own.
    cover
        The range of the squared reach of the view's corners, relative to the image's farthest
        corner.
    pixels_per_degree
        Calibrates the warp, in place of `cover`: the image has this many pixels to a degree.
    match_area
        Widen the reach so that the view sees as much of the image as a flat map's would.
    antialias
        Prefilter where the view samples the image coarsely.
    fixations
        How to choose fixations. By default uniformly.
    border
        The share of each side that fixations keep clear of.

    Examples
    --------
    >>> warp = Magnify("horton-hoyt", size=64, field_deg=8, pixels_per_degree=10)
    >>> draws = warp.at([[150, 100]])
    >>> warp.to_image([[64, 32]], draws, image_size=(200, 300)).round()  # 8° to the right
    tensor([[[230., 100.]]])
    """

    stage = 5

    def __init__(
        self,
        radial_map: Maps = "paper",
        size: Size | None = None,
        *,
        field_deg: float | None = None,
        extent: float | None = None,
        cover: Range = (0.05, 0.35),
        pixels_per_degree: float | None = None,
        match_area: bool = False,
        antialias: bool = False,
        fixations: Fixations | None = None,
        border: float = 1 / 6,
    ) -> None:
        super().__init__()
        self.maps = _as_maps(radial_map)
        self.extents = [each.resolve_extent(extent, field_deg) for each in self.maps]
        self.size = None if size is None else as_size(size)
        self.cover = as_range("cover", cover)
        self.pixels_per_degree, self.match_area = pixels_per_degree, match_area
        self.antialias = antialias
        self.fixations = fixations or UniformFixations()
        self.border = as_share("border", border, 0.499)
        self.draw_shapes = {"fixation": (2,), "cover": (), "map": ()}
        if pixels_per_degree is not None:
            as_range("pixels_per_degree", pixels_per_degree)
            if match_area:
                raise InputError("pixels_per_degree fixes the warp's scale: drop match_area.")
            for each in self.maps:
                each.eccentricity(0)  # Refuses a map that has no scale.
            del self.draw_shapes["cover"]
        # Not buffers, which `.half()` would round.
        self._grids: dict[tuple[int, int, torch.device], tuple[Tensor, Tensor]] = {}

    def at(self, fixations: Any, cover: float | Tensor | None = None) -> Draws:
        """Draws for these fixations (rows, 2), the first map, and by default the middle cover."""
        fixation = as_points(fixations).cpu()
        cover = sum(self.cover) / 2 if cover is None else cover
        draws = {
            "fixation": fixation,
            "cover": per_view("cover", cover, len(fixation)).cpu(),
            "map": torch.zeros(len(fixation), dtype=torch.int64),
        }
        return {name: draws[name] for name in self.draw_shapes}

    def to_image(self, points: Any, draws: Draws, image_size: Size) -> Tensor:
        """Where points (N, 2) of a view lie in the image: (rows, N, 2), as x, y in pixels."""
        source = as_size(image_size, "image_size")
        offsets = as_points(points, "points") - self._centre(source)
        return draws["fixation"][:, None] + self._stretch(offsets[None], draws, source, "outward")

    def to_view(self, points: Any, draws: Draws, image_size: Size) -> Tensor:
        """Where points (N, 2) of the image lie in each view: (rows, N, 2), NaN past its corners."""
        source = as_size(image_size, "image_size")
        offsets = as_points(points, "points") - draws["fixation"][:, None]
        return self._centre(source) + self._stretch(offsets, draws, source, "inward")

    def invert(self, views: Images, draws: Draws, image_size: Size) -> Tensor:
        """Lay views back over their images (rows, C, H, W), black where they saw nothing."""
        batch, _ = as_batch(views)
        height, width = as_size(image_size, "image_size")
        if (len(batch), *batch.shape[2:]) != (len(draws["map"]), *(self.size or (height, width))):
            raise InputError(f"Views of shape {tuple(batch.shape)} did not come from these draws.")
        centres = torch.cartesian_prod(torch.arange(height), torch.arange(width)).flip(1) + 0.5
        points = self.to_view(centres, draws, image_size).nan_to_num(-1.0).to(batch.device)
        pixels = batch / 255 if batch.dtype == torch.uint8 else batch.float()
        return sample(pixels, points.reshape(-1, height, width, 2))

    def _centre(self, source: tuple[int, int]) -> Tensor:
        return torch.tensor((self.size or source)[::-1]) / 2

    def _stretch(self, offsets: Tensor, draws: Draws, source: tuple[int, int], way: str) -> Tensor:
        """Scale offsets (rows or 1, N, 2) from the view's centre or the fixation to the other."""
        self._check(draws, Scene(1, *source))
        reach = self._reach(draws, *source)[:, None].double().numpy()
        lengths = offsets.norm(dim=-1).double().clamp(min=1e-9).expand(len(reach), -1).numpy()
        stretched = np.empty(lengths.shape)
        for which, geometry in enumerate(self._geometries(source)):
            rows = (draws["map"] == which).numpy()
            if way == "outward":
                stretched[rows] = reach[rows] * geometry.outward(lengths[rows])
            else:
                stretched[rows] = geometry.inward(lengths[rows] / reach[rows])
        moved = offsets * torch.from_numpy(stretched / lengths).float()[..., None]
        if "flip" in draws:
            moved[draws["flip"], :, 0] *= -1
        return moved

    def _geometries(self, source: tuple[int, int]) -> list[Geometry]:
        in_degrees = self.pixels_per_degree is not None
        return [
            Geometry(radial_map, extent, self.size or source, in_degrees, self.match_area)
            for radial_map, extent in zip(self.maps, self.extents, strict=True)
        ]

    def _grid(self, source: tuple[int, int], device: torch.device) -> tuple[Tensor, Tensor]:
        key = (*(self.size or source), device)
        return self._grids[key] if key in self._grids else self._build_grid(key)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _build_grid(self, key: tuple[int, int, torch.device]) -> tuple[Tensor, Tensor]:
        grids = torch.from_numpy(np.stack([each.grid() for each in self._geometries(key[:2])]))
        if len(self._grids) >= _GRIDS_KEPT:
            self._grids.clear()
        built = self._grids[key] = grids.to(key[2]), grids[:, :2].amax(dim=(2, 3))
        return built

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_grids": {}}

    def _reach(self, draws: Draws, height: int, width: int) -> Tensor:
        x, y = draws["fixation"].float().unbind(1)
        if self.pixels_per_degree is not None:
            return torch.full_like(x, self.pixels_per_degree)
        farthest = torch.hypot(x.maximum(width - x), y.maximum(height - y))
        # sqrt would wake MKL's threads, which then spin on the cores that the kernels need.
        return farthest / draws["cover"].float().rsqrt()

    def _draw(
        self, scene: Scene, views: int, generator: torch.Generator | None, earlier: Draws
    ) -> Draws:
        rows, region = views * scene.count, inset(scene.whole(views), self.border)
        draws = {
            "fixation": self.fixations.draw(scene, region, generator).flatten(0, 1),
            "cover": uniform(self.cover, rows, generator=generator),
            "map": torch.randint(len(self.maps), (rows,), generator=generator),
        }
        return {name: draws[name] for name in self.draw_shapes}

    def _check(self, draws: Draws, scene: Scene) -> None:
        super()._check(draws, scene)
        if "cover" in self.draw_shapes:
            per_view("cover", draws["cover"], len(draws["cover"]))
        if ((draws["map"] < 0) | (draws["map"] >= len(self.maps))).any():
            raise InputError(f'The draw "map" must count from 0 to {len(self.maps) - 1}.')

    def _define(self, images: Tensor, draws: Draws) -> Tensor:
        height, width = images.shape[2:]
        grid = self._grid((height, width), images.device)[0][draws["map"]]  # (rows, 3, h, w)
        reach = self._reach(draws, height, width)[:, None, None, None]
        offsets = reach * grid[:, :2].movedim(1, -1)
        points = draws["fixation"].float()[:, None, None] + offsets  # (rows, h, w, 2)
        if self.antialias:
            return sample_antialiased(images, points, grid[:, 2:] + reach.log2())
        return sample(images, points)

    def _plan(self, plan: cpu.Plan, draws: Draws) -> None:
        grids, spans = self._grid(plan.source, torch.device("cpu"))
        plan.levels = pyramid_levels(*plan.source) if self.antialias else 1
        plan.warp = WarpPlan(
            grids.numpy(),
            spans.numpy(),
            cpu.as_array(draws["map"], torch.int64),
            cpu.as_array(draws["fixation"]),
            cpu.as_array(self._reach(draws, *plan.source)),
        )


def _as_maps(given: Maps) -> list[RadialMap]:
    if isinstance(given, RadialMap):
        return [given]
    if isinstance(given, str) or not isinstance(given, Sequence):
        return load_maps(given)
    if not given:
        raise InputError("radial_map is an empty list. Give at least one map.")
    return [found for each in given for found in _as_maps(each)]
