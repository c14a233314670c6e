"""Blanking part of a scan, to see how much an answer owes to it."""

import numpy as np

from fibonet.data.manifests.masks import Mask
from fibonet.data.preprocessing import Pixels

# Of a side. Drawn outlines often leave out a tumour's rim.
_MARGIN = 0.02
_INPAINTING_RADIUS = 3


def blanked(image: Pixels, region: Mask) -> Pixels:
    """The region is filled in from its surroundings (Telea 2004), as a black one would look like a lesion."""
    import cv2

    if image.ndim == 3:
        return np.dstack([blanked(channel, region) for channel in image.transpose(2, 0, 1)])
    return np.asarray(cv2.inpaint(image, region.astype(np.uint8), _INPAINTING_RADIUS, cv2.INPAINT_TELEA))


def with_margin(tumour: Mask) -> Mask:
    import cv2

    side = 2 * max(1, round(_MARGIN * len(tumour))) + 1
    return cv2.dilate(tumour.astype(np.uint8), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))) > 0
