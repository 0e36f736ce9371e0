"""Self-supervised learning: views, saliency, images, encoders, the loss and probes."""

from cortmag.ssl.images import ImageCollection, ImageSet, load_images
from cortmag.ssl.views.blur import FovealBlur, UniformBlur, foveal_belts
from cortmag.ssl.views.color import ColorChanges, Flip
from cortmag.ssl.views.crop import Resize, ResizedCrop
from cortmag.ssl.views.fixations import SaliencyFixations, UniformFixations
from cortmag.ssl.views.functions import foveal_blur, magnify
from cortmag.ssl.views.magnify import Magnify
from cortmag.ssl.views.pipeline import Views, simclr_views
