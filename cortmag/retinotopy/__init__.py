"""Tables and surfaces in; fits and radial maps out.

The readers and the fitter load on first use, so code that only warps with a `RadialMap` never
waits for pandas or lmfit.
"""

import importlib
from typing import TYPE_CHECKING

from cortmag.retinotopy.models import MODELS
from cortmag.retinotopy.radial_map import BUNDLED_MAPS, RadialMap, load_maps

__all__ = [
    "BUNDLED_MAPS",
    "MODELS",
    "FitResult",
    "RadialMap",
    "fit",
    "load_maps",
    "measure",
    "read_table",
]

_LAZY = {
    "FitResult": "fitting.result",
    "fit": "fitting.fitter",
    "measure": "surfaces.measurer",
    "read_table": "tables.reader",
}

if TYPE_CHECKING:
    from cortmag.retinotopy.fitting.fitter import fit
    from cortmag.retinotopy.fitting.result import FitResult
    from cortmag.retinotopy.surfaces.measurer import measure
    from cortmag.retinotopy.tables.reader import read_table
else:

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)

    def __dir__():
        return __all__
