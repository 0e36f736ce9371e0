"""The validated settings of a training run."""

from cortmag.settings.loading import load_settings
from cortmag.settings.presets import PRESETS
from cortmag.settings.schema import Settings

__all__ = ["PRESETS", "Settings", "load_settings"]
