"""Tables and surfaces in; fits and radial maps out.

Names load on first use, so code that only warps with a `RadialMap` never imports the fitter.
"""

from cortmag.retinotopy.models import MODELS
from cortmag.retinotopy.radial_map import BUNDLED_MAPS, RadialMap, load_maps

__all__ = ["BUNDLED_MAPS", "MODELS", "RadialMap", "load_maps"]
