"""Cortical magnification, from human V1 retinotopy to self-supervised learning.

The subpackages load on first use, so fitting and reading results never wait for torch.
"""

import importlib
from types import ModuleType

from cortmag.errors import CortmagWarning, InputError

__version__ = "0.1.0"
__all__ = ["CortmagWarning", "InputError", "__version__"]


def __getattr__(name: str) -> ModuleType:
    if name in ("experiments", "plots", "retinotopy", "settings", "ssl"):
        return importlib.import_module(f"cortmag.{name}")
    raise AttributeError(f"module 'cortmag' has no attribute {name!r}")
