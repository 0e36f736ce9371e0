from itertools import permutations

import pytest
import torch
from torchvision.transforms.v2 import functional as tv

from cortmag import InputError
from cortmag.ssl import ColorChanges, Flip

STEPS = (tv.adjust_brightness, tv.adjust_contrast, tv.adjust_saturation, tv.adjust_hue)


@pytest.mark.parametrize("channels", [3, 1])
@pytest.mark.parametrize("factors", [(1.7, 0.3, 1.6, -0.19), (0.4, 1.8, 0.25, 0.45)])
def test_all_24_orders_equal_torchvision(noise, backend, factors, channels):
    image, orders = noise(channels, 19, 37) / 255, list(permutations(range(4)))
    image[:, :4, :4] = torch.tensor([0, 0.5, 1, 1])  # Greys have no hue.
    grey = torch.arange(24) % 3 == 0
    draws = {
        "order": torch.tensor(orders),
        "factors": torch.tensor([factors] * 24),
        "jitter": torch.ones(24, dtype=torch.bool),
        "grey": grey,
    }
    views = ColorChanges().render(image, draws, backend)
    for view, order, is_grey in zip(views, orders, grey, strict=True):
        expected = image
        for step in order:
            expected = STEPS[step](expected, factors[step])
        expected = tv.rgb_to_grayscale(expected, channels) if is_grey else expected
        torch.testing.assert_close(view, expected, atol=1e-5, rtol=0)


def test_draws_have_simclrs_distribution(noise):
    draws = ColorChanges().draw(noise(1, 3, 2, 2), 20_000)
    assert draws["jitter"].float().mean() == pytest.approx(0.8, abs=0.01)
    assert draws["grey"].float().mean() == pytest.approx(0.2, abs=0.01)
    low, high = draws["factors"].aminmax(dim=0)
    assert low.tolist() == pytest.approx([0.2, 0.2, 0.2, -0.2], abs=0.002)
    assert high.tolist() == pytest.approx([1.8, 1.8, 1.8, 0.2], abs=0.002)
    counts = draws["order"].unique(dim=0, return_counts=True)[1]
    assert len(counts) == 24
    assert counts.min() > 0.85 * 20_000 / 24


def test_flip_mirrors_just_the_drawn_views(noise, backend):
    images = noise(2, 3, 5, 21)
    views = Flip().render(images, {"flip": torch.tensor([True, False])}, backend)
    torch.testing.assert_close(views, torch.stack([images[0].flip(-1), images[1]]) / 255)


def test_an_order_that_is_no_permutation_is_refused(noise):
    image = noise(3, 8, 8)
    draws = ColorChanges().draw(image) | {"order": torch.tensor([[0, 0, 2, 3]])}
    with pytest.raises(InputError, match="order"):
        ColorChanges().render(image, draws)
