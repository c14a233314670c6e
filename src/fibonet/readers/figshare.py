"""The `.mat` files of Cheng et al.'s set on figshare: one slice each, with its class, patient and mask."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fibonet.readers.pictures import UnreadableImage

_CLASSES = {1: "meningioma", 2: "glioma", 3: "pituitary"}


@dataclass(frozen=True)
class MatSlice:
    image: NDArray[Any]
    mask: NDArray[Any]
    label: str
    patient: str


def read_mat(file: Path) -> MatSlice | None:
    """None for another MATLAB file, such as the set's own `cvind.mat`."""
    import pymatreader

    try:
        if (own := pymatreader.read_mat(file, variable_names=["cjdata"]).get("cjdata")) is None:
            return None
        # A letter after the number marks a repeat scan of one person.
        patient = re.sub(r"(?<=\d)[A-Z]$", "", str(own["PID"]).strip())
        image, mask = np.asarray(own["image"]), np.asarray(own["tumorMask"])
        if image.ndim != 2 or mask.shape != image.shape:
            raise ValueError
        return MatSlice(image, mask, _CLASSES[int(own["label"])], patient)
    except Exception as error:  # h5py and SciPy raise many types.
        raise UnreadableImage("damaged, or not a slice of the figshare set") from error
