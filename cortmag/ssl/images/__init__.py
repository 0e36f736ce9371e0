"""Collections of images, decoded once into a memory-mapped cache."""

from cortmag.ssl.images.collection import ImageCollection, ImageSet
from cortmag.ssl.images.sources import load_images

__all__ = ["ImageCollection", "ImageSet", "load_images"]
