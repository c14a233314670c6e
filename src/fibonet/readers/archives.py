"""A zip archive as a folder in the cache."""

import hashlib
import shutil
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from tqdm import tqdm

from fibonet.errors import FibonetError
from fibonet.storage import cache_folder, checksum, locked, replacing

MAX_BYTES = 200 * 2**30
MAX_FILES = 2_000_000
# Sparse label volumes shrink a hundredfold, but a whole data set never does.
MAX_EXPANSION = 200
_ALWAYS_ALLOWED_BYTES = 2**30


def is_archive(path: Path) -> bool:
    return path.suffix.casefold() == ".zip" and path.is_file()


def unpacked(archive: Path) -> Path:
    """Its files, and those of the archives in it, as figshare nests them. Damaged copies are written anew."""
    try:
        with zipfile.ZipFile(archive) as outer:
            listing = [(member.filename, member.CRC, member.file_size) for member in outer.infolist()]
            folder = cache_folder("archives") / hashlib.sha256(ascii(listing).encode()).hexdigest()[:32]
            room = min(MAX_BYTES, max(_ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * archive.stat().st_size))
            with locked(folder):
                written, room = _unpack(outer, folder, room, archive)
                for inner in filter(_is_nested_archive, written):
                    with zipfile.ZipFile(inner) as nested:
                        _, room = _unpack(nested, inner.with_name(inner.stem[1:]), room, archive)
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        FileExistsError,
        NotADirectoryError,
        IsADirectoryError,
    ) as error:
        raise FibonetError(f"{archive} is damaged or incomplete. Download it again.") from error
    except RecursionError as error:
        raise FibonetError(f"{archive} has folders nested too deeply. Unpack it yourself.") from error
    except (RuntimeError, NotImplementedError) as error:
        raise FibonetError(
            f"{archive} is encrypted, or compressed in another way. Unpack it yourself."
        ) from error
    return folder


def _is_nested_archive(file: Path) -> bool:
    # macOS adds a `._` file of attributes for each file.
    return is_archive(file) and not file.name.startswith("._") and bool(file.stem.strip("."))


def _unpack(opened: zipfile.ZipFile, folder: Path, room: int, archive: Path) -> tuple[list[Path], int]:
    """The files, and the room that is left. zipfile reads no more of a member than its stated size."""
    members = {
        _target(member, folder, archive): member
        for member in opened.infolist()
        if member.filename[-1:] not in "/\\"
    }
    room -= sum(member.file_size for member in members.values())
    if room < 0 or len(members) > MAX_FILES:
        raise FibonetError(
            f"{archive} is past the limit of {MAX_FILES:,} files, {MAX_BYTES >> 30} GB, or {MAX_EXPANSION} "
            "times its own size. If you trust it, unpack it yourself."
        )
    folder.mkdir(parents=True, exist_ok=True)
    for file, member in tqdm(members.items(), "Unpacking", unit="file", leave=False, disable=None):
        if not (file.is_file() and checksum(file) == member.CRC):
            with opened.open(member) as source, replacing(file) as draft, draft.open("wb") as target:
                shutil.copyfileobj(source, target)
    return list(members), room


def _target(member: zipfile.ZipInfo, folder: Path, archive: Path) -> Path:
    name = PurePosixPath(member.filename.replace("\\", "/"))
    file = folder.joinpath(*name.parts)
    if ".." in name.parts or not name.parts or not file.is_relative_to(folder):
        raise FibonetError(f"{archive} has an entry outside its own folder. Get it from its publisher.")
    # Hidden, as the folder that it is unpacked into stands for it.
    is_nested = file.suffix.casefold() == ".zip" and not file.name.startswith(".")
    return file.with_name(f".{file.name}") if is_nested else file
