import pytest
import torch
from scipy.stats import ks_2samp
from torchvision.transforms import RandomResizedCrop
from torchvision.transforms.v2.functional import resized_crop

from cortmag import InputError
from cortmag.ssl import ResizedCrop, SaliencyFixations, UniformFixations


@pytest.mark.parametrize("size", [(96, 96), (17, 23), (5, 150)])
def test_crops_equal_torchvisions_when_enlarging_and_shrinking(noise, backend, size):
    image, crop = noise(3, 70, 101) / 255, ResizedCrop(size, area=(0.001, 1))
    draws = crop.draw(image, 12)
    for view, box in zip(crop.render(image, draws, backend), draws["box"].tolist(), strict=True):
        left, top, right, bottom = box
        expected = resized_crop(image, top, left, bottom - top, right - left, list(size))
        torch.testing.assert_close(view, expected, atol=3e-5, rtol=0)


@pytest.mark.parametrize("width", [2, 17, 224, 4095, 4096, 4097, 9000])
@pytest.mark.parametrize("fewer", [-1, 0, 1])
def test_a_box_about_as_wide_as_the_view_loses_no_pixel(noise, width, fewer):
    image, box = noise(3, 2, width + 4), [3, 0, 3 + width - fewer, 2]
    (view,) = ResizedCrop((2, width)).render(image, {"box": torch.tensor([box])}, "numba")
    expected = resized_crop(image.double() / 255, 0, 3, 2, width - fewer, [2, width])
    # A float32 position is good to a few parts in 2**23 of the width.
    torch.testing.assert_close(view.double(), expected, atol=4 * width / 2**23, rtol=0)


@pytest.mark.parametrize("shape", [(96, 96), (20, 200)])
def test_boxes_are_distributed_like_torchvisions(noise, shape):
    image = noise(3, *shape)
    left, top, right, bottom = ResizedCrop(8).draw(image, 1500)["box"].T
    theirs = [RandomResizedCrop.get_params(image, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(1500)]
    for ours, expected in zip(
        (top, left, bottom - top, right - left), torch.tensor(theirs).T, strict=True
    ):
        assert ks_2samp(ours, expected, method="asymp").pvalue > 0.001


def test_the_flat_map_control_clips_all_sides_alike_and_keeps_the_least_area(noise):
    image = noise(3, 96, 96)
    boxes = ResizedCrop(8, fixations=UniformFixations()).draw(image, 8000)["box"]
    assert (boxes[:, 2:] - boxes[:, :2]).prod(1).min() >= 0.08 * 96**2
    touching = (boxes == torch.tensor([0, 0, 96, 96])).float().mean(0)
    assert touching.max() - touching.min() < 0.03
    standard = ResizedCrop(8).draw(image, 8000)["box"]
    assert touching[0] > 3 * (standard[:, 0] == 0).float().mean()


def test_saliency_crops_are_centred_on_the_peak(noise):
    saliency = torch.full((1, 96, 96), -100.0)
    saliency[0, 40, 55] = 0
    crop = ResizedCrop(8, area=(0.08, 0.2), fixations=SaliencyFixations(1))
    boxes = crop.draw(noise(3, 96, 96), 50, saliency=saliency)["box"]
    assert ((boxes[:, :2] + boxes[:, 2:]) / 2 - torch.tensor([55.5, 40.5])).abs().max() <= 1


def test_boxes_drawn_for_larger_images_are_refused(noise, backend):
    with pytest.raises(InputError, match="box"):
        ResizedCrop(8).render(noise(3, 16, 16), {"box": torch.tensor([[0, 0, 17, 9]])}, backend)
