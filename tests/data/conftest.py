import numpy as np
import pydicom
import pytest
from pydicom import uid


@pytest.fixture(scope="session")
def write_dicom():
    """Writes an axial MR file, of one frame or several. `tags` may replace any element."""

    def write(file, pixels, kind="MONOCHROME2", place=0, **tags):
        data = pydicom.Dataset()
        data.SOPClassUID = uid.MRImageStorage
        data.set_pixel_data(np.ascontiguousarray(pixels), kind, 8 * pixels.itemsize)
        data.ImageOrientationPatient, data.ImagePositionPatient = [1, 0, 0, 0, 1, 0], [0, 0, place]
        data.update(tags)
        file.parent.mkdir(parents=True, exist_ok=True)
        data.save_as(file, enforce_file_format=True)
        return file

    return write
