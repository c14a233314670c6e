"""Decoders' warnings reach no one, and the caller's own warnings and loggers are left alone."""

import io
import logging
import subprocess
import sys
import threading
import warnings
from contextlib import contextmanager

import numpy as np
import pydicom
import pytest
from PIL import Image

from fibonet.readers.files import list_files, survey_files
from fibonet.readers.pictures import decode_grey
from fibonet.readers.quiet import quietly
from fibonet.readers.reading import Reader

PIXELS = np.arange(1600, dtype=np.uint8).reshape(40, 40)


@contextmanager
def nothing_said_or_changed(caplog):
    logger = logging.getLogger("pydicom")
    caplog.clear()
    with warnings.catch_warnings(record=True, action="always") as said:
        before = list(warnings.filters), logger.level, list(logger.filters)
        yield
        assert (warnings.filters, logger.level, logger.filters) == before
    assert not said and not caplog.records


def test_odd_header_values_are_not_quoted(tmp_path, caplog):
    data = pydicom.Dataset()
    data.SOPClassUID, data.SeriesInstanceUID = pydicom.uid.MRImageStorage, "1.2.345678"
    data.set_pixel_data(PIXELS, "MONOCHROME2", 8)
    data.PixelData += bytes(8)
    data.save_as(file := tmp_path / "a.dcm", enforce_file_format=True)
    file.write_bytes(file.read_bytes().replace(b"1.2.345678", b"1.2.SECRET"))
    with pytest.warns(UserWarning, match="SECRET"):
        assert pydicom.dcmread(file).SeriesInstanceUID
    with nothing_said_or_changed(caplog):
        assert survey_files([file]).headers
        assert len(list(Reader([file] * 100, len, ""))) == 100


def test_damaged_exif_and_large_pictures_are_read_in_silence(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    Image.fromarray(PIXELS).save(tmp_path / "a", "JPEG", exif=b"Exif\0\0II*\0\x08\0\0\0\x05\0cut")
    with pytest.warns(Warning) as said:
        Image.open(io.BytesIO((tmp_path / "a").read_bytes())).getexif()
    assert len({warning.category for warning in said}) == 2
    with nothing_said_or_changed(caplog):
        assert list_files(tmp_path).images == ["a"]
        assert len(list(Reader([tmp_path / "a"] * 100, lambda content: decode_grey(content, 32), ""))) == 100


def test_other_threads_are_still_heard(caplog):
    def complain(text):
        warnings.warn(text, stacklevel=1)
        logging.getLogger("pydicom").warning(text)

    with warnings.catch_warnings(record=True, action="always") as said, quietly():
        complain("ours")
        (thread := threading.Thread(target=complain, args=["theirs"])).start()
        thread.join()
    assert [str(warning.message) for warning in said] == caplog.messages == ["theirs"]


def test_importing_adds_no_filter():
    script = (
        "import warnings, numpy, PIL.Image; before = list(warnings.filters); "
        "import fibonet.readers.dicom, fibonet.readers.pictures; assert warnings.filters == before"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
