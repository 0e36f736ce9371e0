import json
from pathlib import Path

import numpy as np
import pytest
import torch

from cortmag import InputError
from cortmag.retinotopy import RadialMap
from cortmag.ssl import foveal_blur, magnify

GOLDEN = Path(__file__).parents[2] / "fixtures" / "golden"


@pytest.mark.parametrize(
    "case", json.loads((GOLDEN / "views.json").read_text()), ids=lambda case: case["output"]
)
def test_matches_the_papers_released_code(case, backend):
    with np.load(GOLDEN / "views.npz") as arrays:
        images, expected = torch.from_numpy(arrays[case["image"]])[None], arrays[case["output"]]
    fixations = torch.tensor([case["fixation"]])
    if case["kind"] == "foveal_blur":
        views = foveal_blur(images, fixations, fovea_area=case["fovea_area"], backend=backend)
    else:
        scale = {"e2": 1} if "A" in case else {"C": 1}
        shape = {name: case[name] for name in ("A", "r_fov", "K") if name in case}
        radial_map = RadialMap.from_parameters(case["model"], **scale, **shape)
        views = magnify(
            images, radial_map, fixations, case["cover"], extent=case["extent"], backend=backend
        )
    assert np.abs(views[0].numpy() - expected / 65535).max() < 1e-4


def test_odd_sizes_keep_every_pixel_and_the_centre_shows_the_fixation(noise, backend):
    image = noise(3, 97, 97)
    view = magnify(image, "paper", (30.5, 60.5), backend=backend)
    assert view.shape == (3, 97, 97)
    assert view.isfinite().all()
    torch.testing.assert_close(view[:, 48, 48], image[:, 60, 30] / 255, atol=1e-4, rtol=0)


def test_a_radius_exactly_at_r_fov_stays_between_its_neighbours(ramps, backend):
    row = magnify(ramps(97, 97), "paper", (48.5, 48.5), extent=48.5, backend=backend)[0, 48]
    steps = row.diff()[48:]
    assert (steps > 0).all()
    assert float(steps[30]) == pytest.approx(float(steps[29]), rel=0.02)


@pytest.mark.parametrize("K", [-15, -20])
def test_a_folding_map_is_refused(K):
    with pytest.raises(InputError, match=r"K.*r_fov"):
        RadialMap.from_parameters("linear-quadratic", C=1, r_fov=15, K=K)


def test_an_off_centre_fixation_is_the_sharp_point(noise, backend):
    image = noise(3, 64, 112)
    change = (foveal_blur(image, (90, 20), 0.02, backend=backend) - image / 255).abs().amax(0)
    assert change[16:24, 86:94].max() < 1e-6
    assert change[40:, :40].mean() > 0.1


def test_one_image_serves_many_fixations_and_one_fixation_many_images(noise):
    images, fixations = noise(3, 3, 32, 32), torch.tensor([[10.0, 12], [20, 8]])
    assert torch.equal(
        magnify(images[0], "paper", fixations)[1], magnify(images, "paper", fixations[1])[0]
    )


def test_field_deg_is_the_extent_at_that_eccentricity(noise):
    image, v1 = noise(3, 32, 32), RadialMap.load("horton-hoyt")
    by_extent = magnify(image, v1, (16, 16), extent=17.3 * np.log(1 + 5 / 0.75))
    torch.testing.assert_close(magnify(image, v1, (16, 16), field_deg=5), by_extent)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: magnify(x, "paper", torch.ones(3, 2)), "3 fixations for 2 images"),
        (lambda x: magnify(x, "paper", torch.ones(2, 3)), r"shape \(B, 2\)"),
        (lambda x: magnify(x, "paper", (float("nan"), 1)), "NaN"),
        (lambda x: magnify(x, "paper", (8, 8), cover=0), "cover"),
        (lambda x: magnify(x, "paper", (8, 8), field_deg=5), "no scale"),
        (lambda x: magnify(x, "paper", (8, 8), pixels_per_degree=5), "no scale"),
        (lambda x: magnify(x, "horton-hoyt", (8, 8), 0.2, pixels_per_degree=5), "only one"),
        (lambda x: magnify(x, "papr", (8, 8)), 'Did you mean "paper"'),
        (lambda x: magnify(x, "paper", (8, 8), backend="cuda"), "backend"),
        (lambda x: foveal_blur(x, (8, 30)), r"outside the image.*\(x, y\)"),
        (lambda x: foveal_blur(x, (8, 8), 10), "fovea_area"),
    ],
)
def test_mistakes_are_named(noise, call, message):
    with pytest.raises(InputError, match=message):
        call(noise(2, 3, 16, 40))
