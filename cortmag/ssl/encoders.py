"""The networks that SimCLR trains."""

from itertools import pairwise

from torch import nn

from cortmag.errors import require_choice

FEATURES = {"resnet18": 512, "resnet50": 2048, "small": 256}


def make_encoder(name: str) -> nn.Module:
    """An untrained network from RGB images (B, 3, H, W) of any size to features (B, D).

    "resnet18" and "resnet50" are torchvision's without `fc`. "small" is four strided convolutions,
    0.39M parameters, for CPUs.

    Examples
    --------
    >>> import torch
    >>> make_encoder("small")(torch.rand(4, 3, 32, 32)).shape
    torch.Size([4, 256])
    """
    require_choice("encoder", name, FEATURES)
    if name == "small":
        return _small_encoder()
    # Importing torchvision takes seconds, which the views and the small encoder can spare.
    from torchvision.models import get_model

    resnet: nn.Module = get_model(name)
    resnet.fc = nn.Identity()
    return resnet


def make_head(features: int, projection: int) -> nn.Module:
    """SimCLR's projection head."""
    return nn.Sequential(nn.Linear(features, features), nn.ReLU(), nn.Linear(features, projection))


def _small_encoder() -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise((3, 32, 64, 128, FEATURES["small"])):
        convolution = nn.Conv2d(inputs, outputs, 3, stride=2, padding=1, bias=False)
        nn.init.kaiming_normal_(convolution.weight, mode="fan_out")
        layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())
