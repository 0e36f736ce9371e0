"""Write the synthetic examples in this folder. No brain was measured for any of them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from cortmag.retinotopy import RadialMap, measure
from cortmag.retinotopy.surfaces.synthetic import synthetic_hemisphere

HERE = Path(__file__).parent
rng = np.random.default_rng(0)


def truth(a: float = 17.3, e2: float = 1.5) -> RadialMap:
    return RadialMap.from_parameters("inverse-linear", A=a, e2=e2)


def write(name: str, table: pd.DataFrame) -> None:
    table.assign(origin="synthetic").round(3).to_csv(HERE / f"synthetic-{name}.csv", index=False)


def distances() -> pd.DataFrame:
    r = np.linspace(*truth().distance([0.75, 14]), 16)
    e = truth().eccentricity(r) + rng.normal(0, 0.15, len(r))
    return pd.DataFrame({"distance_mm": r - truth().distance(5), "eccentricity_deg": e})


def magnifications() -> pd.DataFrame:
    e = np.geomspace(0.5, 16, 11)
    sigma = 0.06 * truth().magnification(e)
    m = rng.normal(truth().magnification(e), sigma)
    return pd.DataFrame({"eccentricity_deg": e, "magnification_mm_per_deg": m, "sigma": sigma})


def bands() -> Iterator[pd.DataFrame]:
    """Twelve people, in whom V2's A is 0.9 of V1's."""
    edges = np.array([0.5, 1, 2, 3, 4, 6, 8])
    for subject in range(1, 13):
        a, e2 = rng.lognormal(np.log([17.3, 1.5]), [0.12, 0.25])
        for region, scale in (("V1", 1.0), ("V2", 0.9)):
            area = np.pi * (a * scale) ** 2 * np.diff(np.log(edges + e2) + e2 / (edges + e2))
            labels = {"subject": f"{subject:03}", "region": region}
            limits = {"ecc_min_deg": edges[:-1], "ecc_max_deg": edges[1:]}
            yield pd.DataFrame(labels | limits | {"area_mm2": area + rng.normal(0, 8, len(area))})


def subjects() -> Iterator[dict[str, str]]:
    """Three coarse left hemispheres as FreeSurfer files, and the manifest that lists them."""
    for seed, (a, e2) in enumerate([(17.3, 1.5), (19.0, 1.9), (16.0, 1.1)], 1):
        noise = {"noise_mm": 0.5, "blur_mm": 1.0, "poor_share": 0.08}
        hemisphere = synthetic_hemisphere(truth(a, e2), spacing_mm=1.5, seed=seed, **noise)
        paths = hemisphere.write_freesurfer(HERE / "synthetic-subjects" / f"sub-{seed:02}", "lh")
        files = {name: path.relative_to(HERE).as_posix() for name, path in paths.items()}
        yield {"subject": f"sub-{seed:02}", "hemisphere": "lh", **files}


write("distance", distances())
write("magnification", magnifications())
write("bands", pd.concat(bands()))
write("manifest", pd.DataFrame(subjects()))
manifest = HERE / "synthetic-manifest.csv"
vertices = measure(manifest=manifest, min_r2=0.1, ecc_range=(0, 8), fill=True, per_vertex=True)
rows = vertices.to_dataframe().query("subject == 'sub-01'")
write("vertices", rows[["eccentricity_deg", "area_mm2", "x_mm", "y_mm", "z_mm"]])
