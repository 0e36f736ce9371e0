"""From an image file to the upright RGB picture that a viewer shows."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from cortmag.errors import InputError

# Named one by one, because Pillow reads some other formats by running an interpreter on them.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"}
    | {".ppm", ".pgm", ".pbm", ".pnm"}
    | {".heic", ".heif", ".avif", ".jxl", ".jp2"}  # Unreadable: refused by name, not passed over.
)


@dataclass(frozen=True)
class Original:
    """An RGB picture, its full (width, height), and the bytes that it came from."""

    picture: Image.Image
    full_size: tuple[int, int]
    content: bytes

    @classmethod
    def of(cls, picture: Image.Image) -> "Original":
        return cls(picture, picture.size, picture.tobytes())


def open_image(path: Path, at_least: int | None = None) -> Original:
    """Read an image file. A large JPEG may be decoded at a side of only `at_least` pixels."""
    try:
        content = path.read_bytes()
        with Image.open(io.BytesIO(content), formats=FORMATS) as image:
            width, height = image.size
            if at_least:
                image.draft(None, (at_least, at_least))
            upright = ImageOps.exif_transpose(image)
            full_size = (width, height) if upright.size == image.size else (height, width)
        return Original(as_rgb(upright), full_size, content)
    except FileNotFoundError as error:
        raise InputError(f"There is no file {path}. Check its path, or its link.") from error
    except UnidentifiedImageError as error:
        raise InputError(
            f"{path} is damaged, or is not a {', '.join(FORMATS[:-1])} or {FORMATS[-1]} image. "
            "Convert, replace or remove it."
        ) from error
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(
            f"{path} cannot be read as an image ({error}). Replace or remove it."
        ) from error


def as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion clips at 255, which turns a 16-bit image white.
        values = np.asarray(image, dtype=np.float32)
        white = 1 if image.mode == "F" else 65535
        if not (values.min() >= 0 and values.max() <= white):
            raise ValueError(f"its values should lie between 0 and {white}")
        image = Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
