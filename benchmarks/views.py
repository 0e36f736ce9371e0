"""Time the view pipelines on the CPU beside torchvision v2 and kornia, in one run.

    python benchmarks/views.py [--sizes 96 224] [--threads 1 2] [--rounds 5]

Every contender starts from the same uint8 batch and draws its own parameters for each view. The
peers run resized crop, flip, colour jitter and greyscale, with no blur. Contenders take turns, and
each one's median round counts.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import kornia
import torch
from kornia import augmentation
from sklearn.datasets import load_sample_image
from torch import Tensor
from torchvision.transforms import v2

from cortmag.ssl import ResizedCrop, SaliencyFixations, foveal_belts, simclr_views

BATCH = 256
DIRECT_BATCH = 16
Contender = tuple[Callable[[], object], int]


def photographs(size: int) -> Tensor:
    photo = torch.tensor(load_sample_image("china.jpg")).movedim(-1, 0)
    crop = ResizedCrop(size)
    return (255 * crop.render(photo, crop.draw(photo, BATCH))).byte()


def direct_foveal_blur(images: Tensor) -> None:
    """The paper's method: one full blur for each belt of each image."""
    size = images.shape[-1]
    for image in images[:, None] / 255:
        fixation, area = size * (0.125 + 0.75 * torch.rand(2)), 0.01 + 0.49 * float(torch.rand(()))
        masks, sigmas = foveal_belts(size, fixation, area)
        view = masks[0] * image
        for mask, sigma in zip(masks[1:], sigmas[1:].tolist(), strict=True):
            taps = int(3 * sigma) // 2 * 2 + 1
            view += mask * kornia.filters.gaussian_blur2d(image, taps, (sigma, sigma))


def contenders(size: int) -> dict[str, Contender]:
    """Each contender's work, and how many views that makes."""
    images, saliency = photographs(size), torch.randn(BATCH, 96, 96)
    in_torchvision = v2.Compose(
        [
            v2.RandomResizedCrop(size),
            v2.RandomHorizontalFlip(),
            v2.RandomApply([v2.ColorJitter(0.8, 0.8, 0.8, 0.2)], p=0.8),
            v2.RandomGrayscale(0.2),
            v2.ToDtype(torch.float32, scale=True),
        ]
    )
    in_kornia = torch.nn.Sequential(
        augmentation.RandomResizedCrop((size, size)),
        augmentation.RandomHorizontalFlip(),
        augmentation.ColorJitter(0.8, 0.8, 0.8, 0.2, p=0.8),
        augmentation.RandomGrayscale(p=0.2),
    )
    warp, crop, blur = (simclr_views(view, size) for view in ("magnify", "crop", "foveal-blur"))
    guided = simclr_views("magnify", size, fixations=SaliencyFixations())
    smooth = simclr_views("magnify", size, antialias=True)
    copy = torch.empty(images.shape)
    return {
        # One call per image, since torchvision gives a whole batch the same draw.
        "torchvision v2": (lambda: torch.stack([in_torchvision(each) for each in images]), BATCH),
        "kornia": (lambda: in_kornia(images / 255), BATCH),
        "direct foveal blur": (lambda: direct_foveal_blur(images[:DIRECT_BATCH]), DIRECT_BATCH),
        "uint8 to float copy": (lambda: copy.copy_(images), BATCH),
        "magnify": (lambda: warp(images), 2 * BATCH),
        "magnify, saliency": (lambda: guided(images, saliency=saliency), 2 * BATCH),
        "magnify, anti-aliased": (lambda: smooth(images), 2 * BATCH),
        "crop, with blur": (lambda: crop(images), 2 * BATCH),
        "foveal blur": (lambda: blur(images), 2 * BATCH),
    }


def microseconds_per_view(entries: dict[str, Contender], rounds: int) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in entries}
    for _ in range(rounds + 1):
        for name, (work, views) in entries.items():
            start = time.perf_counter()
            work()
            times[name].append(1e6 * (time.perf_counter() - start) / views)
    return {name: statistics.median(taken[1:]) for name, taken in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[96, 224])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    torch.manual_seed(0)
    for size in options.sizes:
        for threads in options.threads:
            torch.set_num_threads(threads)
            times = microseconds_per_view(contenders(size), options.rounds)
            peer, copy = min(times["torchvision v2"], times["kornia"]), times["uint8 to float copy"]
            print(f"\n{size} px, {threads} thread(s)   µs/view  ns/pixel  × faster peer  × copy")
            for name, taken in times.items():
                ratios = f"{1e3 * taken / size**2:10.1f}{peer / taken:15.1f}{taken / copy:8.1f}"
                print(f"{name:22}{taken:8.0f}{ratios}")
            direct = times["direct foveal blur"] / times["foveal blur"]
            added = 100 * (times["magnify, saliency"] / times["magnify"] - 1)
            print(f"foveal blur is {direct:.0f} × the direct method; saliency adds {added:.0f} %")


if __name__ == "__main__":
    main()
