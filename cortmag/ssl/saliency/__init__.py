"""Where people look: models that give log-density maps, and the files that hold them."""

from cortmag.ssl.saliency.maps import SaliencyMaps
from cortmag.ssl.saliency.models import saliency_model
from cortmag.ssl.saliency.store import compute_saliency, load_saliency

__all__ = ["SaliencyMaps", "compute_saliency", "load_saliency", "saliency_model"]
