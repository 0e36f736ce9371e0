import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms.v2 import functional as tv

from cortmag import InputError
from cortmag.ssl.images import load_images

RAMP = np.arange(256, dtype=np.uint8).reshape(16, 16)


def decoded(folder, size=16):
    return load_images(folder, size).unlabeled.read([0])[0]


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("grey.png", Image.fromarray(RAMP)),
        ("palette.gif", Image.fromarray(RAMP).convert("P")),
        ("deep.png", Image.fromarray(RAMP.astype(np.uint16) * 257)),
        ("deep.TIF", Image.fromarray(RAMP.astype(np.uint16) * 257)),
        ("deep.pgm", Image.fromarray(RAMP.astype(np.uint16) * 257)),
        ("float.tiff", Image.fromarray(RAMP.astype(np.float32) / 255)),
        ("opaque.png", Image.fromarray(RAMP).convert("RGBA")),
        ("print.tiff", Image.fromarray(RAMP).convert("CMYK")),
    ],
)
def test_every_kind_of_pixel_gives_the_same_picture(tmp_path, name, image):
    image.save(tmp_path / name)
    np.testing.assert_array_equal(decoded(tmp_path), np.stack([RAMP] * 3))


def test_transparency_shows_white_and_not_the_hidden_colour(tmp_path):
    Image.new("RGBA", (16, 16), (200, 0, 0, 0)).save(tmp_path / "clear.png")
    assert (decoded(tmp_path) == 255).all()


def test_exif_rotation_is_applied(tmp_path):
    upright = np.zeros((128, 64), np.uint8)
    upright[:64] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save(tmp_path / "phone.jpg", exif=exif)
    pixels = decoded(tmp_path)
    assert pixels[:, :6].min() > 240
    assert pixels[:, 10:].max() < 15
    assert load_images(tmp_path, 16).unlabeled.original_sizes.tolist() == [[64, 128]]


@pytest.mark.parametrize("shape", [(48, 96), (96, 48), (8, 12)])
def test_resizing_and_cropping_agree_with_torchvision(tmp_path, shape):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8))
    image.save(tmp_path / "a.png")
    expected = tv.center_crop(tv.resize(image, [16], tv.InterpolationMode.BICUBIC), [16])
    torch.testing.assert_close(decoded(tmp_path), tv.pil_to_tensor(expected), atol=1, rtol=0)


@pytest.mark.parametrize("kept", [0, 20, 400])
def test_a_corrupt_image_is_named(make_folder, kept):
    folder = make_folder("a.png", "b.png", "c.png")
    (folder / "b.png").write_bytes((folder / "b.png").read_bytes()[:kept])
    with pytest.raises(InputError, match=r"b\.png.*remove it"):
        load_images(folder, 16)


def test_floats_of_unknown_scale_are_refused(tmp_path):
    Image.fromarray(RAMP.astype(np.float32)).save(tmp_path / "a.tif")
    with pytest.raises(InputError, match="between 0 and 1"):
        load_images(tmp_path, 16)


def test_postscript_named_as_a_jpeg_is_not_interpreted(tmp_path):
    Image.fromarray(RAMP).save(tmp_path / "a.jpg", format="EPS")
    with pytest.raises(InputError, match="is not a JPEG"):
        load_images(tmp_path, 16)
