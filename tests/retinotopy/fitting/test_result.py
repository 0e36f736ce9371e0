from pathlib import Path

import pandas as pd
import pytest
import xarray as xr

from cortmag import InputError
from cortmag.retinotopy import FitResult, fit, load_maps

FIXTURES = Path(__file__).parents[2] / "fixtures"


def test_save_load_save_load(rings, tmp_path):
    tables = [rings(seed=i).assign(subject=f"00{i}") for i in range(2)]
    result = fit(pd.concat(tables), ["inverse-linear", "spline"], by="subject", knots=2)
    result.save(tmp_path / "first", draws=2)
    FitResult.load(tmp_path / "first").save(tmp_path / "second")
    again = FitResult.load(tmp_path / "second" / "fits.nc")
    xr.testing.assert_identical(again.dataset, result.dataset)
    assert str(again) == str(result)
    assert set(load_maps(tmp_path / "second")) == set(result.radial_maps())
    assert len(load_maps(tmp_path / "first" / "draws")) == 2 * 6


def test_users_text_stays_text(rings, tmp_path):
    names = ["=1+1", "../a/b", "<b>$x$"]
    table = pd.concat(rings().assign(**{"subject": n, "model": "m", "a/b": "c"}) for n in names)
    result = fit(table.assign(notes="fine", source="lab"), by=["subject", "model", "a/b"])
    result.save(tmp_path / "out")
    rows = pd.read_csv(tmp_path / "out" / "fits.csv")
    assert set(rows.subject) == {"'=1+1", *names[1:]}
    assert set(rows.model) == {"inverse-linear"}
    assert {path.parent for path in tmp_path.rglob("*.json")} == {tmp_path / "out" / "maps"}
    assert {m.group.get("subject") for m in load_maps(tmp_path / "out")} == {*names, None}
    assert "&lt;b&gt;" in result._repr_html_()


def test_overwriting_is_asked_for_and_removes_only_the_earlier_fit(rings, tmp_path):
    fit(rings()).save(tmp_path, draws=1)
    (tmp_path / "maps" / "mine.json").write_text("{}")
    other = fit(rings(), "exponential")
    with pytest.raises(InputError, match="already exists"):
        other.save(tmp_path)
    other.save(tmp_path, overwrite=True)
    assert {path.name for path in tmp_path.rglob("*.json")} == {"exponential.json", "mine.json"}


def test_format_version_1_still_opens():
    result = FitResult.load(FIXTURES / "fits-v1.nc")
    assert result.radial_map(observer="BW").parameters["A"] == pytest.approx(16.715, abs=1e-3)
    assert len(result.to_dataframe()) == 2 * 4
    assert "geometric mean of 2 people" in str(result)
