"""The files of `predict --outlines`: a mask over the stored pixels of each input."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fibonet.data.manifests.masks import Mask
from fibonet.errors import FibonetError
from fibonet.inference.outline_names import OutlineNames
from fibonet.readers.geometry import Block, Space, stacked
from fibonet.readers.inputs import Inputs
from fibonet.readers.nifti import encode_mask
from fibonet.readers.reading import file_and_part
from fibonet.readers.sources import SliceSources
from fibonet.storage import replacing, require_free, require_outside, write_picture

_PICTURE, _VOLUME = ".png", ".nii.gz"


class _Stack(NamedTuple):
    """DICOM frames that form a volume, by the names of their masks."""

    space: Space
    frames: list[str]


class OutlineFiles:
    """Names every file at once, and writes each as soon as its last slice has been added.

    Attributes:
        of_slices: The name of the file that has each slice's outline.
        of_volumes: Likewise for a volume or a series, by its name; '' where it has no file of its own.
    """

    def __init__(self, folder: Path, found: Inputs, sources: SliceSources) -> None:
        self.folder = folder
        self.of_slices: dict[Path, str] = {}
        self.of_volumes: dict[str, str] = {}
        self._sources = {path: source for path in found.names if (source := sources.of(path))}
        # One name for a volume, or one for each frame.
        self._of_blocks: dict[Block, list[str]] = {}
        self._stacks: dict[str, _Stack] = {}
        self._awaited = Counter(source.block for source in self._sources.values())
        self._packed: dict[Block, dict[int, NDArray[np.uint8]]] = defaultdict(dict)
        self._name_all(found, sources)

    @property
    def names(self) -> set[str]:
        of_blocks = (name for names in self._of_blocks.values() for name in names)
        return {*self.of_slices.values(), *of_blocks, *self._stacks}

    def add(self, path: Path, mask: Mask) -> None:
        """`mask` lies over the slice as it is read."""
        if (source := self._sources.get(path)) is None:
            self._write_picture(self.of_slices[path], mask)
            return
        self._packed[source.block][source.level] = np.packbits(mask)
        self._awaited[source.block] -= 1
        if not self._awaited[source.block]:
            self._write_block(source.block)

    def finish(self) -> None:
        """Writes the volumes that had an unreadable slice, and those that frames form."""
        for block in list(self._packed):
            self._write_block(block)
        for name, stack in self._stacks.items():
            self._write_stack(name, stack)

    def _name_all(self, found: Inputs, sources: SliceSources) -> None:
        shown, slices_in = {}, defaultdict(list)
        for path, name in found.names.items():
            file = self._sources[path].file if path in self._sources else path
            # Without the slice's number, and a study's channels.
            shown[file] = name.removesuffix(path.name.removeprefix(file.name))
            slices_in[file].append(path)
        names = OutlineNames(shown)
        wholes = {}
        for file, paths in slices_in.items():
            if paths[0] not in self._sources:
                self.of_slices[file] = names.claim(file, _PICTURE)
                continue
            wholes[file] = self._name_blocks(file, paths, len(sources.in_file(file)), names)
            for path in paths:
                own = self._of_blocks[self._sources[path].block]
                # A slice that cuts across the frames is in no single one of their masks.
                self.of_slices[path] = own[0] if len(own) == 1 else wholes[file]
        for name, paths in found.volumes.items():
            whole, part = file_and_part(str(paths[0]))
            self.of_volumes[name] = wholes.get(Path(whole), "") if part else self._name_series(paths, names)

    def _name_blocks(self, file: Path, paths: Sequence[Path], slices: int, names: OutlineNames) -> str:
        """Returns the name that stands for the whole file, of whose `slices` the `paths` were given."""
        blocks = list(dict.fromkeys(self._sources[path].block for path in paths))
        if blocks[0].space or slices == 1:
            name = names.claim(file, _VOLUME if blocks[0].space else _PICTURE)
            self._of_blocks[blocks[0]] = [name]
            return name
        folder = names.claim(file, "_frames")
        for block in blocks:
            self._of_blocks[block] = [f"{folder}/{frame.number:03}{_PICTURE}" for frame in block.frames]
        if stack := self._stack_of(blocks):
            name = names.claim(file, _VOLUME)
            self._stacks[name] = stack
            return name
        return folder

    def _name_series(self, files: Sequence[Path], names: OutlineNames) -> str:
        sources = [self._sources[file] for file in files if file in self._sources]
        if not (stack := self._stack_of([source.block for source in sources])):
            return ""
        name = names.claim_beside(sources[0].file, "series", _VOLUME)
        self._stacks[name] = stack
        return name

    def _stack_of(self, blocks: Sequence[Block]) -> _Stack | None:
        frames = [frame for block in blocks for frame in block.frames]
        names = [name for block in blocks for name in self._of_blocks[block]]
        if (found := stacked(frames)) is None:
            return None
        space, order = found
        return _Stack(space, [names[index] for index in order])

    def _write_block(self, block: Block) -> None:
        slices = np.zeros(block.turned_shape, bool)
        for level, bits in self._packed.pop(block).items():
            slices[level] = np.unpackbits(bits, count=slices[level].size).reshape(slices.shape[1:])
        stored, names = block.as_stored(slices), self._of_blocks[block]
        if block.space:
            self._write_volume(names[0], stored, block.space)
        else:
            for name, frame in zip(names, stored, strict=True):
                self._write_picture(name, frame)

    def _write_stack(self, name: str, stack: _Stack) -> None:
        # From the disk, as the files of many series may come in any order.
        files = [self.folder / frame for frame in stack.frames]
        # An unreadable frame has no mask.
        if not (written := {level: file for level, file in enumerate(files) if file.exists()}):
            return
        voxels = np.zeros(stack.space.shape[::-1], bool)
        for level, file in written.items():
            with Image.open(file) as picture:
                voxels[level] = np.asarray(picture)
        self._write_volume(name, voxels.T, stack.space)

    def _write_picture(self, name: str, mask: Mask) -> None:
        write_picture(self.folder / name, Image.fromarray(mask * np.uint8(255)))

    def _write_volume(self, name: str, mask: Mask, space: Space) -> None:
        with replacing(self.folder / name) as draft:
            draft.write_bytes(encode_mask(mask, space))


def require_room(folder: Path, inputs: Sequence[Path], names: set[str]) -> None:
    """Refuse a folder in which these `names` would replace a file, leave it, or land among the inputs."""
    below = {parent.as_posix() for name in names for parent in PurePosixPath(name).parents[:-1]}
    existing = sorted(name for name in below if (folder / name).exists(follow_symlinks=False))
    require_free(folder, sorted(names), "--outlines")
    for root in filter(Path.is_dir, inputs):
        for place in (folder, *(folder / name for name in existing)):
            require_outside(place, root, "--outlines")
    for name in (*existing, *names):
        path = folder / name
        if path.is_symlink() or path.is_file():
            raise FibonetError(f"{path} is a file or a link, and is in the way. Choose another --outlines.")
