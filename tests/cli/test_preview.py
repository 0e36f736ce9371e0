import numpy as np
import pytest
from PIL import Image

from cortmag import ssl


@pytest.fixture
def picture(tmp_path):
    x, y = np.meshgrid(np.arange(120), np.arange(80))
    Image.fromarray(np.dstack([2 * x, 3 * y, 0 * x]).astype(np.uint8)).save(tmp_path / "in.png")
    return tmp_path / "in.png"


def test_the_grid_passes_through_the_points_that_the_view_shows(picture):
    shown = ssl.preview(picture, ssl.Magnify("qiu2006", 65), fixation=(80, 30), count=1)
    np.testing.assert_allclose(shown.grid[0, 8, 32], [80, 30], atol=1e-3)
    np.testing.assert_allclose(255 * shown.views[0, 32, 32, :2], [2 * 79.5, 3 * 29.5], atol=0.01)


def test_it_writes_a_figure_and_replaces_none(cli, picture, tmp_path):
    command = ["preview", picture, "--map", "horton-hoyt", "--out", tmp_path / "views.svg"]
    assert cli(*command).code == 0
    assert "horton-hoyt (published), magnification ratio 17" in command[-1].read_text()
    assert "already exists" in cli(*command).err


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--fixation", 30, 100], "lies outside the image"), (["--field-deg", 8], "scale")],
)
def test_mistakes_are_named(cli, picture, tmp_path, options, message):
    outcome = cli("preview", picture, *options, "--out", tmp_path / "views.png")
    assert outcome.code == 2
    assert message in outcome.err
