from pathlib import Path

import pandas as pd
import pytest

MANIFEST = Path(__file__).parents[2] / "data" / "examples" / "synthetic-manifest.csv"
OPTIONS = ("--manifest", MANIFEST, "--min-r2", "0.1", "--ecc-range", "0.5:8", "--fill")
QUICKLY = ("--model", "inverse-linear", "--resamples", "100", "--figure", "none")


@pytest.mark.parametrize("per_vertex", [[], ["--per-vertex"]])
def test_from_surfaces_to_a_map_for_each_person(cli, tmp_path, per_vertex):
    table = tmp_path / "v1.csv"
    measured = cli("measure", *OPTIONS, *per_vertex, "--out", table)
    assert measured.code == 0
    assert "below the threshold" in measured.out
    assert "--by subject" in measured.out
    assert cli("fit", table, "--by", "subject", *QUICKLY, "--out", tmp_path / "fit").code == 0
    rows = pd.read_csv(tmp_path / "fit" / "fits.csv").query("parameter == 'A'")
    assert rows.value.tolist() == pytest.approx([17.3, 19, 16], rel=0.1)
    assert set(rows.origin) == {"synthetic"}
    assert cli("measure", *OPTIONS, "--out", table).code == 2


def test_wedges_are_compared_within_people(cli, tmp_path):
    wedges = ("--wedge", "upper=0:90", "--wedge", "lower=90:180")
    convention = ("--angle-convention", "clockwise-from-up")
    assert cli("measure", *OPTIONS, *wedges, *convention, "--out", tmp_path / "v1.csv").code == 0
    by = ("--by", "subject", "--by", "wedge")
    assert (
        "upper minus lower" in cli("fit", tmp_path / "v1.csv", *by, *QUICKLY, "--out", tmp_path).out
    )
    assert set(pd.read_csv(tmp_path / "differences.csv").people) == {3}


def test_a_missing_file_is_named(cli, tmp_path):
    outcome = cli(
        "measure", "--surface", tmp_path / "lh.white", "--bands", "0,1", "--out", tmp_path / "t.csv"
    )
    assert (outcome.code, "lh.white" in outcome.err) == (2, True)
