"""Fit the saliency models' weights to OSIE's human fixations, and score them on held-out images.

    python scripts/fit_gaze_model.py DATA [--tokens FILE.npy] [--out FILE.json]

DATA holds images/, all of one size, and fixations.csv with the columns image, x and y in pixels.
Every fourth image by name is held out: it sets neither the weights nor their penalty.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms.v2.functional import pil_to_tensor

from cortmag.ssl.saliency.density import WEIGHTS_FILE, log_density, map_shape, with_centre_bias
from cortmag.ssl.saliency.gaze import BACKBONE, PatchTokens, read_out
from cortmag.ssl.saliency.spectral import log_residual
from cortmag.storage import header, write_json

CREDIT = (
    "Fitted to the OSIE eye-tracking data (MIT licence, copyright 2014 NUS VIP): Juan Xu, Ming "
    "Jiang, Shuo Wang, Mohan S. Kankanhalli and Qi Zhao, Predicting human gaze beyond pixels, "
    "Journal of Vision 14(1):28, 2014."
)
PENALTIES = (0.1, 0.3, 1.0, 3.0, 10.0)


def read_data(folder: Path) -> tuple[Tensor, Tensor]:
    """Images (N, 3, H, W) in [0, 1], and how many fixations fell in each cell of their maps."""
    table = pd.read_csv(folder / "fixations.csv")
    images, counts = [], []
    for name, seen in table.groupby("image"):
        with Image.open(folder / "images" / name) as picture:
            image = pil_to_tensor(picture.convert("RGB")) / 255
        extent = [(0, side) for side in image.shape[1:]]
        images.append(image)
        counts.append(np.histogram2d(seen.y, seen.x, map_shape(image), extent)[0])
    return torch.stack(images), torch.tensor(np.array(counts), dtype=torch.float32)


def patch_tokens(images: Tensor, file: Path | None) -> Tensor:
    if file and file.exists():
        return torch.from_numpy(np.load(file))
    backbone = PatchTokens(torch.device("cpu"))
    tokens = torch.cat([backbone(batch) for batch in images.split(8)])
    if file:
        np.save(file, tokens.numpy())
    return tokens


def surprise(logits: Tensor, counts: Tensor) -> Tensor:
    """The negative log-likelihood per fixation."""
    return -(log_density(logits) * counts).sum() / counts.sum()


def nss(logits: Tensor, counts: Tensor) -> float:
    """Normalised scanpath saliency: the z-scored density at the fixations, averaged by image."""
    density, counts = log_density(logits).exp().flatten(1), counts.flatten(1)
    z = (density - density.mean(1, keepdim=True)) / density.std(1, correction=0, keepdim=True)
    return float(((z * counts).sum(1) / counts.sum(1)).mean())


def fit(
    features: Tensor,
    counts: Tensor,
    predict: Callable[[Tensor, Tensor, Tensor], Tensor],
    size: int,
    penalty: float = 0.0,
) -> tuple[Tensor, float]:
    """The most likely weights and centre bias for `predict(features, weights, centre_bias)`."""
    # The bias is held in tens, which gives it about the weights' scale and L-BFGS an easier job.
    weights, tens = torch.zeros(size, requires_grad=True), torch.zeros((), requires_grad=True)
    optimiser = torch.optim.LBFGS([weights, tens], max_iter=80, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        value = surprise(predict(features, weights, 10 * tens), counts)
        value = value + penalty * weights.square().sum()
        value.backward()
        return value.detach()

    optimiser.step(loss)
    return weights.detach(), 10 * tens.item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--tokens", type=Path, help="keep DINOv2's tokens here between runs")
    parser.add_argument("--out", type=Path, default=WEIGHTS_FILE)
    options = parser.parse_args()

    images, counts = read_data(options.data)
    tokens, residuals = patch_tokens(images, options.tokens), log_residual(images)
    quarter = torch.arange(len(images)) % 4
    test, train, tuning, validation = quarter == 0, quarter > 0, quarter > 1, quarter == 1

    def gaze(tokens: Tensor, weights: Tensor, centre_bias: float | Tensor) -> Tensor:
        return read_out(tokens, weights, centre_bias, map_shape(images))

    def spectral(residuals: Tensor, gain: Tensor, centre_bias: float | Tensor) -> Tensor:
        return with_centre_bias(gain * residuals, centre_bias)

    def validation_loss(penalty: float) -> Tensor:
        fitted = fit(tokens[tuning], counts[tuning], gaze, tokens.shape[-1], penalty)
        return surprise(gaze(tokens[validation], *fitted), counts[validation])

    penalty = min(PENALTIES, key=validation_loss)
    weights, gaze_bias = fit(tokens[train], counts[train], gaze, tokens.shape[-1], penalty)
    gain, spectral_bias = fit(residuals[train], counts[train], spectral, 1)
    centre_only = fit(0 * residuals[train], counts[train], spectral, 1)
    scores = {
        "centre bias": nss(spectral(0 * residuals[test], *centre_only), counts[test]),
        "spectral-residual": nss(spectral(residuals[test], gain, spectral_bias), counts[test]),
        "gaze": nss(gaze(tokens[test], weights, gaze_bias), counts[test]),
    }
    print(f"Fitted to {train.sum()} images at penalty {penalty}. NSS on {test.sum()} others:")
    for name, score in scores.items():
        print(f"  {name}: {score:.2f}")
    fields = {
        "credit": CREDIT,
        "made_by": "scripts/fit_gaze_model.py",
        "spectral-residual": {
            "gain": round(gain.item(), 4),
            "centre_bias": round(spectral_bias, 4),
        },
        "gaze": {
            "backbone": BACKBONE,
            "penalty": penalty,
            "centre_bias": round(gaze_bias, 4),
            "weights": [round(weight, 6) for weight in weights.tolist()],
        },
    }
    write_json(options.out, header("saliency-weights", 1) | fields)


if __name__ == "__main__":
    main()
