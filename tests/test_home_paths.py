import shutil
from pathlib import Path

import pytest

from cortmag import InputError, experiments, plots
from cortmag.retinotopy import FitResult, RadialMap, fit, measure, read_table
from cortmag.settings import load_settings
from cortmag.ssl import Magnify

EXAMPLES = Path(__file__).parents[1] / "data" / "examples"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    home, elsewhere = tmp_path / "home", tmp_path / "elsewhere"
    shutil.copytree(EXAMPLES, home)
    elsewhere.mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("USERPROFILE", str(home))
    monkeypatch.chdir(elsewhere)
    yield home
    assert not list(elsewhere.iterdir())


def test_tables_fits_and_maps(home):
    result = fit("~/synthetic-distance.csv", "inverse-linear", intervals="covariance")
    result.save("~/fits")
    plots.save_figure(plots.plot_fit(result), "~/fits/fit.svg")
    assert (home / "fits/fit.svg").is_file()
    assert FitResult.load("~/fits").radial_map() == result.radial_map()
    with pytest.raises(InputError, match="already exists"):
        RadialMap.load("paper").save("~/synthetic-distance.csv")
    result.radial_map().save("~/v1.json")
    assert repr(Magnify("~/v*.json")) == repr(Magnify(result.radial_map()))


def test_surfaces(home):
    typed, whole = (
        measure(manifest=manifest, ecc_range=(1, 8), min_r2=0.1)
        for manifest in ("~/synthetic-manifest.csv", home / "synthetic-manifest.csv")
    )
    assert typed.equals(whole)


def test_settings_runs_and_results(home):
    RadialMap.load("paper").save(home / "v1.json")
    (home / "run.toml").write_text('preset = "demo"\nmap = "~/v1.json"\nepochs = 1')
    experiments.train(load_settings("~/run.toml", images="synthetic:256"), "~/run")
    assert experiments.write_results("~/run").equals(experiments.load_results("~/run"))
    assert experiments.load_encoder("~/run").state_dict()
    assert (home / "run/encoder.pt").is_file()


def test_a_name_that_only_starts_with_a_tilde_is_left_alone():
    with pytest.raises(InputError, match="There is no file"):
        read_table("~$rings.xlsx")
