"""From a user's data settings to a manifest."""

from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from fibonet.data import catalogue
from fibonet.data.files import list_files
from fibonet.data.layout import read_layout
from fibonet.data.manifest import Manifest
from fibonet.data.manifest_file import read_manifest_file
from fibonet.data.patients import with_pattern_patients
from fibonet.data.phantoms import cached_phantoms
from fibonet.errors import FibonetError

NAMES = (*catalogue.KNOWN_SETS, "phantoms")


@dataclass(frozen=True)
class Source:
    """Where the scans are and how to read them. `ScanDataModule` describes the fields."""

    root: str | None = None
    name: str | None = None
    patient_pattern: str | None = None
    patient_folders: bool | None = None

    def load(self) -> Manifest:
        root = self._locate()
        manifest = read_manifest_file(root) if root.is_file() else self._read_folder(root)
        scans = manifest.scans
        if self.name == "brain-15":
            scans = [replace(scan, label=catalogue.without_sequence(scan.label)) for scan in scans]
        if self.patient_pattern:
            scans = with_pattern_patients(scans, self.patient_pattern)
        return replace(manifest, scans=scans, synthetic=not self.root and self.name == "phantoms")

    @property
    def is_at_hand(self) -> bool:
        """Whether loading needs no download."""
        return bool(self.root or self.name not in catalogue.KNOWN_SETS or catalogue.fetched(str(self.name)))

    def _locate(self) -> Path:
        if self.name is not None and self.name not in NAMES:
            raise FibonetError(f"data.name {self.name!r} is unknown. Choose from {', '.join(NAMES)}.")
        if self.root:
            root = Path(self.root).expanduser()
            if not root.exists():
                raise FibonetError(f"{root} does not exist. Point --data.root at a folder or a CSV manifest.")
            return root
        if self.name is None:
            raise FibonetError(
                f"No data. Give --data.root PATH, or --data.name with one of {', '.join(NAMES)}."
            )
        return cached_phantoms() if self.name == "phantoms" else catalogue.fetch(self.name)

    def _read_folder(self, root: Path) -> Manifest:
        # A manifest may know patients, which the folders beside it would lose.
        if own := [path for path in root.iterdir() if path.name.casefold() == "manifest.csv"]:
            return read_manifest_file(own[0])
        listing = list_files(root)
        inner = [path for path in listing.others if PurePosixPath(path).name.casefold() == "manifest.csv"]
        if len(inner) == 1 and all(path.startswith(inner[0].rpartition("/")[0]) for path in listing.images):
            return read_manifest_file(root / inner[0])
        # A pattern wins over the folders.
        return read_layout(root, listing, False if self.patient_pattern else self.patient_folders)
