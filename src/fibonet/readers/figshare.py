"""The `.mat` files of Cheng et al.'s set on figshare: one slice each, with its class, patient and mask."""

import re
from pathlib import Path

import numpy as np

from fibonet.readers.base import LabelledSlice, UnreadableImage

_CLASSES = {1: "meningioma", 2: "glioma", 3: "pituitary"}


def read_labelled(file: Path) -> LabelledSlice | None:
    """None for another MATLAB file, such as the set's own `cvind.mat`."""
    import pymatreader

    try:
        if (fields := pymatreader.read_mat(file, variable_names=["cjdata"]).get("cjdata")) is None:
            return None
        # A letter after the number marks a repeat scan of one person.
        patient = re.sub(r"(?<=\d)[A-Z]$", "", str(fields["PID"]).strip())
        image, mask = np.asarray(fields["image"]), np.asarray(fields["tumorMask"])
        if image.ndim != 2 or mask.shape != image.shape:
            raise ValueError
        return LabelledSlice(image, mask, _CLASSES[int(fields["label"])], patient)
    except Exception as error:  # h5py and SciPy raise many types.
        raise UnreadableImage("damaged, or not a slice of the figshare set") from error
