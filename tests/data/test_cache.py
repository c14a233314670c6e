import pickle
import shutil

import numpy as np
import pytest

from fibonet.data.cohort import CachedScans
from fibonet.data.preprocessing import Preprocessing
from fibonet.errors import FibonetError

SMALL = Preprocessing(32)


@pytest.fixture
def files(make_tree):
    root = make_tree(*(f"{n}.png" for n in range(40)))
    shutil.copy(root / "0.png", root / "copy.png")
    return sorted(root.iterdir())


def test_rows_are_the_files_in_order(files):
    expected = [SMALL.image(file.read_bytes()) for file in files]
    np.testing.assert_array_equal(CachedScans(files, SMALL).images(range(len(files))), expected)


def test_renamed_files_are_not_decoded_again(files, monkeypatch):
    first = CachedScans(files, SMALL)
    monkeypatch.delattr(Preprocessing, "image_and_preview")
    renamed = [file.rename(file.with_suffix(".jpg")) for file in reversed(files)]
    np.testing.assert_array_equal(
        CachedScans(renamed, SMALL).previews().thumbnails, first.previews().thumbnails[::-1]
    )


def test_new_content_or_size_gets_a_new_cache(files):
    first = CachedScans(files, SMALL).file
    assert CachedScans(files, Preprocessing(40)).file != first
    files[3].write_bytes(files[4].read_bytes())
    changed = CachedScans(files, SMALL)
    np.testing.assert_array_equal(changed.images(3), changed.images(4))


def test_a_cut_cache_is_rebuilt(files):
    file = CachedScans(files, SMALL).file
    whole = file.read_bytes()
    file.write_bytes(whole[:5000])
    assert CachedScans(files, SMALL).file.read_bytes() == whole


def test_every_unreadable_file_is_named(files):
    files[1].write_bytes(b"")
    files[2].write_bytes(b"")
    files[20].write_bytes(files[20].read_bytes()[:200])
    files[30].unlink()
    for _ in range(2):
        with pytest.raises(FibonetError, match="Cannot read 4") as error:
            CachedScans(files, SMALL)
        assert all(f"{files[index]}: " in str(error.value) for index in (1, 2, 20, 30))


def test_a_worker_is_not_sent_the_pixels(files):
    scans = CachedScans(files, SMALL)
    image = scans.images(7)
    sent = pickle.dumps(scans)
    assert len(sent) < scans.file.stat().st_size / 10
    np.testing.assert_array_equal(pickle.loads(sent).images(7), image)
