from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cortmag.retinotopy import read_table


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parents[2] / "data" / "examples"


@pytest.fixture(scope="session")
def observer_bw():
    rows = read_table("engel1994").to_dataframe()
    return rows[rows.observer == "BW"].drop(columns="observer")


@pytest.fixture
def rings():
    """Distance tables from A = 17 and e2 = 1.5, with distance 0 at 20 mm from the fovea."""

    def make(noise=0.1, count=20, seed=0, a=17.0):
        r = np.linspace(8, 40, count)
        e = 1.5 * np.expm1(r / a) + np.random.default_rng(seed).normal(0, noise, count)
        return pd.DataFrame({"distance_mm": r - 20, "eccentricity_deg": e})

    return make
