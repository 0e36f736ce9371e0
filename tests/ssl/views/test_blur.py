import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter
from torchvision.transforms.v2.functional import gaussian_blur

from cortmag.ssl import Flip, FovealBlur, ResizedCrop, UniformBlur, Views, foveal_belts, foveal_blur


def test_uniform_blur_is_torchvisions_with_9_taps_at_96_px(noise, backend):
    image, sigmas = noise(3, 96, 101) / 255, [0.1, 0.7, 2.0]
    views = UniformBlur().render(image, {"sigma": torch.tensor(sigmas)}, backend)
    for view, sigma in zip(views, sigmas, strict=True):
        torch.testing.assert_close(view, gaussian_blur(image, [9, 9], [sigma] * 2))


def test_the_faint_taps_left_out_move_no_pixel_by_2e_5():
    point = torch.zeros(3, 224, 224)
    point[:, 100, 100] = 1
    sigmas = torch.arange(1, 11) / 5 - 1e-4  # Each is just short of gaining a tap.
    for image in (point, torch.ones(3, 224, 224).triu()):
        views = UniformBlur().render(image, {"sigma": sigmas}, "numba")
        for view, sigma in zip(views, sigmas.tolist(), strict=True):
            assert (view - gaussian_blur(image, [23, 23], [sigma] * 2)).abs().max() < 2e-5


@pytest.mark.parametrize("shape", [(3, 20, 17), (1, 40, 33), (3, 230, 225), (3, 9, 5)])
def test_a_flip_mirrors_the_blurred_view_at_any_width(noise, backend, shape):
    draws = {"sigma": torch.tensor([2.0, 2.0]), "flip": torch.tensor([False, True])}
    plain, flipped = Views(UniformBlur(), Flip()).render(noise(*shape), draws, backend)
    torch.testing.assert_close(flipped, plain.flip(-1))


@pytest.mark.parametrize(
    ("shape", "fixation"), [((64, 112), (80.2, 22.7)), ((6, 300), (0, 6)), ((150, 170), (80, 70))]
)
def test_foveal_blur_is_the_belts_times_scipys_blurs(noise, backend, shape, fixation):
    image = noise(*shape) / 255
    masks, sigmas = foveal_belts(shape, fixation, 0.03)
    torch.testing.assert_close(masks.sum(0), torch.ones(shape))
    expected = sum(
        mask.numpy() * gaussian_filter(image, sigma, mode="mirror", radius=int(3 * sigma) // 2)
        for mask, sigma in zip(masks, sigmas.tolist(), strict=True)
    )
    view = foveal_blur(image[None], fixation, 0.03, backend=backend)
    np.testing.assert_allclose(view[0], expected, atol=2e-5)


def test_after_a_crop_and_a_flip_the_drawn_point_of_the_source_is_sharp(noise, backend):
    image = noise(3, 80, 120)
    blurred, sharp = (Views(ResizedCrop(64), *blur, Flip()) for blur in ([FovealBlur(0.02)], []))
    draws = blurred.draw(image, 16)
    change = (blurred.render(image, draws, backend) - sharp.render(image, draws, backend)).abs()
    low, high = draws["box"][:, :2], draws["box"][:, 2:]
    x, y = (64 * (draws["fixation"] - low) / (high - low)).T
    assert 8 <= min(x.min(), y.min()) < max(x.max(), y.max()) <= 56
    x = torch.where(draws["flip"], 64 - x, x)
    assert change[torch.arange(16), :, y.long(), x.long()].max() < 1e-6
    assert change.mean((1, 2, 3)).min() > 1e-3
