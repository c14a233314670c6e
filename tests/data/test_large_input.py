"""Very many missing files and very deep trees get short answers."""

import os
import sys
import zipfile
from pathlib import Path

import pytest

import fibonet
from fibonet.data.cohort import CachedScans
from fibonet.data.manifests.source import Source
from fibonet.data.preprocessing import Preprocessing
from fibonet.errors import FibonetError
from fibonet.readers.files import list_files


def manifest_with_missing(root, present, missing, name="lost/{}.png"):
    rows = [*present, *(name.format(number) for number in range(missing))]
    (root / "manifest.csv").write_text("path,label\n" + "".join(f"{row},a\n" for row in rows))
    return Source(str(root))


@pytest.mark.parametrize("name", ["lost/{}.png", "lost/{}.nii.gz", "lost/{}.nii.gz#080"])
@pytest.mark.parametrize(
    ("present", "message"), [([], r"None .* \(5,000 rows\)"), (["1.png"], "5,000 of the 5,001")]
)
def test_many_missing_files_are_counted(make_tree, name, present, message):
    with pytest.raises(FibonetError, match=message + r".*lost.0\.") as error:
        manifest_with_missing(make_tree("1.png"), present, 5000, name).load()
    assert str(error.value).count("lost" + os.sep) == 3


@pytest.mark.parametrize("name", ["lost/{}.png", "lost/{}.nii.gz"])
def test_a_list_of_unreadable_files_is_short(make_tree, name):
    source = manifest_with_missing(make_tree("1.png"), ["1.png"], 50, name)
    with pytest.raises(FibonetError, match=r"(?s)Cannot read 50 .*and 40 more$") as error:
        CachedScans(source.load().files, Preprocessing(32))
    assert len(str(error.value).splitlines()) == 12


def test_a_tree_deeper_than_the_limit_of_recursion(make_tree, trained):
    root = make_tree(*(f"{label}/{number}.png" for label in "ab" for number in range(2)))
    folder = root / "a"
    try:
        for _ in range(1500):
            (folder := folder / "d").mkdir()
    except OSError:
        pytest.skip("this system's paths are shorter")
    (root / "a/0.png").rename(folder / "0.png")
    assert [scan.label for scan in Source(str(root)).load().scans] == list("aabb")
    assert fibonet.audit(root)["images"] == 4
    assert len(fibonet.predict(trained.folder, root).paths) == 4


@pytest.mark.skipif(os.name != "posix", reason="Windows has other limits")
def test_a_tree_deeper_than_a_path_can_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(50):
        Path("d" * 100).mkdir()
        os.chdir("d" * 100)
    with pytest.raises(FibonetError, match="nested too deeply") as error:
        list_files(tmp_path)
    assert "d" * 100 not in str(error.value)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have shorter paths")
def test_an_archive_of_a_deep_tree(tmp_path):
    with zipfile.ZipFile(tmp_path / "deep.zip", "w") as archive:
        archive.writestr("d/" * 1500 + "a.png", b"")
    with pytest.raises(FibonetError, match="nested too deeply"):
        Source(str(tmp_path / "deep.zip")).load()
