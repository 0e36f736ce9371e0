"""Spectral residual saliency (Hou and Zhang, CVPR 2007), with a centre bias."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, pad
from torchvision.transforms.v2 import functional as tv

from cortmag.ssl.saliency.density import fitted_weights, map_shape, resize, with_centre_bias

_SIDE = 64


def spectral_residual(images: Tensor) -> Tensor:
    """Logits (B, h, w) for images in [0, 1]."""
    weights = fitted_weights()["spectral-residual"]
    return with_centre_bias(weights["gain"] * log_residual(images), weights["centre_bias"])


def log_residual(images: Tensor) -> Tensor:
    """The log of the energy that is left when each channel's smooth spectrum is divided out."""
    small = resize(images, (_SIDE, _SIDE))
    spectrum = torch.fft.fft2(small - small.mean((-2, -1), keepdim=True))
    # The floor keeps the exact zeros of drawn shapes, and rounding noise, from being amplified.
    log_amplitude = (spectrum.abs() + 0.1).log()
    trend = avg_pool2d(pad(log_amplitude, (1, 1, 1, 1), mode="circular"), 3, stride=1)
    energy = torch.fft.ifft2(spectrum * (-trend).exp()).real.square().mean(1, keepdim=True)
    smooth = resize(tv.gaussian_blur(energy, [15, 15], [2.5, 2.5]), map_shape(images))[:, 0]
    logs: Tensor = (smooth.clamp_min(0) + 0.05 * smooth.mean((-2, -1), keepdim=True) + 1e-8).log()
    return logs
