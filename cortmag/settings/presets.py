"""Named starting points, as differences from the defaults of `Settings`."""

from typing import Any

_ON_A_CPU: dict[str, Any] = {
    "encoder": "small",
    "size": 32,
    "projection": 64,
    "optimizer": "adamw",
    "learning_rate": 3e-3,
    "weight_decay": 0.05,
    "loss_temperature": 0.2,
    "batch_size": 128,
    # Training views are zoomed in, so whole images match them best at a larger size.
    "probe_size": 64,
}
_BRIEFLY = {
    "images": "synthetic",
    "learning_rate": 2e-3,
    "batch_size": 64,
    "epochs": 8,
    "probe_every": 2,
}

PRESETS: dict[str, dict[str, Any]] = {
    "demo": _ON_A_CPU | _BRIEFLY,
    "small": _ON_A_CPU | {"epochs": 16, "probe_every": 8},
    "paper": {"protocol": "paper"},
}
