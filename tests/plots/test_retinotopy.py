from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cortmag.plots.retinotopy import plot_fit
from cortmag.plots.style import save_figure
from cortmag.retinotopy import fit, read_table

EXAMPLES = Path(__file__).parents[2] / "data" / "examples"


def legend(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


@pytest.mark.parametrize(
    ("kind", "unit"), [("distance", "deg"), ("magnification", "mm/deg"), ("vertices", "mm²")]
)
def test_data_band_residuals_and_published_curves(kind, unit):
    result = fit(EXAMPLES / f"synthetic-{kind}.csv", resamples=100)
    figure = plot_fit(result)
    data, residuals, magnification = figure.axes
    np.testing.assert_allclose(data.lines[0].get_ydata().astype(float), result.dataset.observed)
    np.testing.assert_allclose(residuals.lines[1].get_ydata(), result.dataset.residual[0])
    assert residuals.get_ylabel() == f"Residual ({unit})"
    assert len(magnification.collections) == 1
    assert "horton-hoyt (published)" in legend(magnification)
    assert "(synthetic)" in figure.get_suptitle()


def test_individuals_lie_under_the_mean():
    rows = read_table(EXAMPLES / "synthetic-bands.csv").isel(row=slice(60))
    result = fit(rows, by=["subject", "region"], intervals="covariance")
    figure = plot_fit(result)
    assert [axes.get_title("left") for axes in figure.axes[::3]] == ["V1", "V2"]
    assert len(figure.axes[2].collections[0].get_segments()) == 5
    assert "inverse-linear, mean of 5" in legend(figure.axes[2])
    assert len(plot_fit(result, groups=["003, V2"]).axes) == 3


def test_labels_stay_text_and_a_failed_model_is_marked(tmp_path):
    rows = read_table("qiu2006-reconstructed").to_dataframe()
    table = pd.concat([rows.assign(subject=r"$\notmath$"), rows[:3].assign(subject="short")])
    figure = plot_fit(fit(table, ["inverse-linear", "exponential"], by="subject"))
    save_figure(figure, tmp_path / "fits.svg")
    assert r"$\notmath$" in (tmp_path / "fits.svg").read_text(encoding="utf-8")
    assert legend(figure.axes[4])[0] == "no fit"
