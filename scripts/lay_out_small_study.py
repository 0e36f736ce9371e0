"""Write the small study's image folder from STL-10's labelled images.

    python scripts/lay_out_small_study.py DIR [--images stl10:COPY]

train/ has the training split and test/ the second half of the test split, by class. unlabeled/ has
the training split and the first half of the test split.
"""

import argparse
from pathlib import Path

from PIL import Image

from cortmag.ssl import ImageSet, load_images


def save(split: ImageSet, position: int, *paths: Path) -> None:
    image = Image.fromarray(split.read([position])[0].permute(1, 2, 0).numpy())
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        image.save(path, quality=92, subsampling=0)


def lay_out(source: str, folder: Path) -> None:
    images, unlabeled = load_images(source), folder / "unlabeled"
    for position, label in enumerate(images.train.labels):
        name = f"{position:04}.jpg"
        labelled = folder / "train" / images.classes[label] / name
        save(images.train, position, labelled, unlabeled / f"train-{name}")
    for position, label in enumerate(images.test.labels):
        name = f"{position:04}.jpg"
        if position < len(images.test) // 2:
            save(images.test, position, unlabeled / f"test-1-{name}")
        else:
            save(images.test, position, folder / "test" / images.classes[label] / name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", default="stl10", help="stl10, which downloads, or stl10:COPY")
    options = parser.parse_args()
    lay_out(options.images, options.folder)
