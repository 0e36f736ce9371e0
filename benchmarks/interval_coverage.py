"""How often do 95 % intervals cover the truth? Simulated data, with known parameters.

    python benchmarks/interval_coverage.py [--only TEXT] [--scale 1.0]

Each row gives coverage among the simulated fits in which that parameter is identified. The exit
status is 1 if a scenario within the methods' assumptions falls outside 90 to 98 %.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from cortmag.retinotopy import RadialMap, fit, measure
from cortmag.retinotopy.surfaces.synthetic import synthetic_hemisphere

Simulate = Callable[[np.random.Generator], pd.DataFrame]

TARGET = (90, 98)
RESAMPLES = 200
BATCH = 10

V1 = RadialMap.from_parameters("inverse-linear", A=17.3, e2=1.5)
QIU = RadialMap.load("qiu2006-reconstructed")


def rings(
    rng: np.random.Generator,
    truth: RadialMap = V1,
    count: int = 30,
    inner: float = 0.5,
    outer: float = 16,
    noise: float = 0.3,
    growth: float = 0.0,
    stray: int = 0,
    sigma: bool = False,
) -> pd.DataFrame:
    """Eccentricity at even steps along the cortex, with an SD of `noise` + `growth`·e."""
    r = np.linspace(*truth.distance([inner, outer]), count)
    exact = truth.eccentricity(r)
    spread = noise + growth * exact
    e = exact + spread * rng.standard_normal(count)
    e[rng.choice(count, stray, replace=False)] += 10 * noise
    table = pd.DataFrame({"distance_mm": r - r[count // 2], "eccentricity_deg": np.abs(e)})
    return table.assign(sigma=spread) if sigma else table


def magnifications(rng: np.random.Generator) -> pd.DataFrame:
    """M at 12 eccentricities with 8 % noise, and no σ column to say that it is proportional."""
    e = np.geomspace(0.5, 16, 12)
    m = V1.magnification(e) * (1 + 0.08 * rng.standard_normal(len(e)))
    return pd.DataFrame({"eccentricity_deg": e, "magnification_mm_per_deg": m})


def people(rng: np.random.Generator, count: int) -> pd.DataFrame:
    """Ring data of people whose A and e2 vary by 15 and 30 % around those of `V1`."""
    scales = np.exp(rng.standard_normal((count, 2)) * [0.15, 0.3])
    maps = (RadialMap.from_parameters("inverse-linear", A=17.3 * a, e2=1.5 * e) for a, e in scales)
    tables = (rings(rng, truth, count=15, noise=0.1) for truth in maps)
    return pd.concat(table.assign(subject=str(i)) for i, table in enumerate(tables))


def surface(
    rng: np.random.Generator,
    inner: float = 0,
    per_vertex: bool = True,
    fill: bool = False,
    **noise: Any,
) -> pd.DataFrame:
    """A noisy folded V1, written as FreeSurfer files and measured out to 8°."""
    hemisphere = synthetic_hemisphere(V1, seed=rng.integers(2**32), **noise)
    with tempfile.TemporaryDirectory() as folder:
        inputs = hemisphere.write_freesurfer(folder, "lh")
        table = measure(
            **inputs, min_r2=0.1, ecc_range=(inner, 8), per_vertex=per_vertex, fill=fill
        )
    return table.to_dataframe()


@dataclass
class Scenario:
    name: str
    simulate: Simulate
    repeats: int
    options: dict[str, Any]
    truth: RadialMap = V1
    within_assumptions: bool = True


def scenario(
    name: str,
    simulate: Simulate,
    repeats: int,
    truth: RadialMap = V1,
    holds: bool = True,
    **options: Any,
) -> Scenario:
    return Scenario(name, simulate, repeats, options, truth, holds)


growing = partial(rings, noise=0.05, growth=0.04)
strays = partial(rings, stray=2)
seven = partial(rings, count=7, noise=0.1)
qiu_like = partial(rings, truth=QIU, inner=1, outer=12, noise=0.1)
fine_noise = partial(surface, noise_mm=1.0, blur_mm=1.0)
blotches = partial(fine_noise, poor_share=0.15)
SCENARIOS = [
    scenario("30 rings, profile", rings, 400),
    scenario("30 rings, covariance", rings, 400, intervals="covariance"),
    scenario("30 rings, bootstrap", rings, 200, intervals="bootstrap"),
    scenario("7 rings, profile", seven, 400),
    scenario("7 rings, bootstrap", seven, 200, intervals="bootstrap"),
    scenario("30 rings, linear-quadratic, profile", qiu_like, 100, truth=QIU),
    scenario("rings, noise grows, σ given, profile", partial(growing, sigma=True), 300),
    scenario("rings, noise grows, no σ, bootstrap", growing, 200, intervals="bootstrap"),
    scenario("rings, 2 strays, robust, profile", strays, 200, robust=True),
    scenario("mean of 8 people", partial(people, count=8), 200, intervals="covariance"),
    scenario("surface, 1 mm noise, cumulative, patches", fine_noise, 200),
    scenario("surface, 1 mm noise, from 0.5°, patches", partial(fine_noise, inner=0.5), 100),
    scenario(
        "surface, 1 mm noise, bands, patches", fine_noise, 100, bands=[0, 0.5, 1, 2, 3, 4, 6, 8]
    ),
    scenario(
        "surface, 1 mm noise, band table, profile", partial(fine_noise, per_vertex=False), 200
    ),
    scenario("surface, 15 % poor, filled, patches", partial(blotches, fill=True), 100),
    scenario("rings, noise grows, no σ, profile", growing, 200, holds=False),
    scenario("magnification, noise grows, no σ, profile", magnifications, 200, holds=False),
    scenario("surface, cumulative, profile", fine_noise, 50, holds=False, intervals="profile"),
    scenario("surface, 15 % poor, not filled, patches", blotches, 50, holds=False),
    scenario("surface, 2 mm noise, patches", partial(fine_noise, noise_mm=2.0), 50, holds=False),
    scenario(
        "surface, noise blurred by 4 mm, patches", partial(fine_noise, blur_mm=4.0), 50, holds=False
    ),
]


def simulate_batch(case: Scenario, seed: int) -> xr.Dataset:
    """The intervals of `BATCH` simulations, along (run, parameter)."""
    rng = np.random.default_rng(seed)
    table = pd.concat(case.simulate(rng).assign(simulation=str(i)) for i in range(BATCH))
    by = [name for name in ("simulation", "subject") if name in table]
    options = {"resamples": RESAMPLES, "seed": seed, **case.options}
    fits = fit(table, case.truth.model, by=by, **options).dataset.isel(model=0)
    if "subject" in by:
        low, high = fits.mean_ci_low, fits.mean_ci_high
        found = {"low": low, "high": high, "identified": low.notnull()}
    else:
        found = {"low": fits.ci_low, "high": fits.ci_high, "identified": fits.identified}
    return xr.Dataset(
        {name: (("run", "parameter"), array.values) for name, array in found.items()},
        {"parameter": fits.parameter.values},
    )


def coverage(case: Scenario, scale: float) -> Iterator[tuple[str, float, int, int]]:
    """For each parameter: the percentage covered, and the number of fits that identify it."""
    seeds = range(max(round(case.repeats * scale / BATCH), 1))
    found = xr.concat([simulate_batch(case, seed) for seed in seeds], "run")
    for name, truth in case.truth.parameters.items():
        own = found.sel(parameter=name)
        covers = ((own.low <= truth) & (truth <= own.high))[own.identified]
        yield name, 100 * float(covers.mean()), covers.size, found.sizes["run"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="run the scenarios whose name contains this")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the repeats")
    arguments = parser.parse_args()
    missed = []
    print(
        "| scenario (synthetic) | within assumptions | coverage, % (identified/simulated) | CPU s |"
    )
    print("| --- | --- | --- | --- |")
    for case in SCENARIOS:
        if arguments.only in case.name:
            start = time.process_time()
            rows = list(coverage(case, arguments.scale))
            cells = ", ".join(f"{name} {share:.1f} ({n}/{total})" for name, share, n, total in rows)
            holds = "yes" if case.within_assumptions else "no"
            print(
                f"| {case.name} | {holds} | {cells} | {time.process_time() - start:.0f} |",
                flush=True,
            )
            if case.within_assumptions and not all(
                TARGET[0] <= row[1] <= TARGET[1] for row in rows
            ):
                missed.append(case.name)
    if missed:
        sys.exit(f"Outside {TARGET[0]} to {TARGET[1]} %: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
