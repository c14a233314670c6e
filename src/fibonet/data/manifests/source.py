"""From a user's data settings to a manifest."""

from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from fibonet.data.manifests import catalogue
from fibonet.data.manifests.folders import read_layout
from fibonet.data.manifests.manifest import Manifest, Scan, split_named
from fibonet.data.manifests.masks import without_empty_masks, without_misfits
from fibonet.data.manifests.patients import with_pattern_patients
from fibonet.data.manifests.slicing import SliceRule, Slicing, sliced
from fibonet.data.manifests.table import read_manifest_file
from fibonet.data.phantoms import cached_phantoms
from fibonet.data.preprocessing import VERSION
from fibonet.errors import FibonetError
from fibonet.readers.archives import is_archive, unpacked
from fibonet.readers.files import Listing, list_files
from fibonet.readers.formats import holds_its_label

NAMES = (*catalogue.KNOWN_SETS, "phantoms")


@dataclass(frozen=True)
class Source:
    """Where the scans are and how to read them. `ScanDataModule` describes the other fields.

    Attributes:
        version: Of the preprocessing. It is no setting: a run keeps the one that it began with.
    """

    root: str | None = None
    name: str | None = None
    patient_pattern: str | None = None
    patient_folders: bool | None = None
    slices: SliceRule = "tumour"
    central_share: float = 0.4
    version: int = VERSION
    healthy: list[str] | None = None

    def __post_init__(self) -> None:
        if not 0 < self.central_share <= 1:
            raise FibonetError("data.central_share must be above 0, and at most 1.")

    def load(self) -> Manifest:
        root = self._locate()
        table, listing = (root, Listing()) if root.is_file() else _look_into(root)
        manifest = read_manifest_file(table) if table else self._read_folder(root, listing)
        return self.completed(manifest, listed=bool(table))

    def completed(self, manifest: Manifest, listed: bool = False) -> Manifest:
        """With the pattern's patients, and with volumes as their slices."""
        scans = manifest.scans
        if self.name == "brain-15":
            scans = [replace(scan, label=catalogue.without_sequence(scan.label)) for scan in scans]
        if self.patient_pattern:
            scans = with_pattern_patients(scans, self.patient_pattern)
        manifest = replace(manifest, scans=scans, synthetic=not self.root and self.name == "phantoms")
        manifest = sliced(manifest, Slicing(self.slices, self.central_share, self.version), listed)
        return manifest if self.version == 1 else self.with_true_labels(manifest)

    def with_true_labels(self, manifest: Manifest) -> Manifest:
        """With `slices: tumour`, a slice of a tumour class is excluded if its mask is empty."""
        return without_empty_masks(manifest, self.version) if self.slices == "tumour" else manifest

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
                raise FibonetError(
                    f"{root} does not exist. Point --data.root at a folder, a zip or a CSV manifest."
                )
            return unpacked(root) if is_archive(root) else root
        if self.name is None:
            raise FibonetError(
                f"No data. Give --data.root PATH, or --data.name with one of {', '.join(NAMES)}."
            )
        return cached_phantoms() if self.name == "phantoms" else catalogue.fetch(self.name)

    def _read_folder(self, root: Path, listing: Listing) -> Manifest:
        if listing.images and all(map(holds_its_label, listing.images)):
            return Manifest(root, [Scan(path, "", split=_split_of(path)) for path in listing.images])
        # A pattern wins over the folders.
        patient_folders = False if self.patient_pattern else self.patient_folders
        return without_misfits(read_layout(root, listing, patient_folders, self.version), self.version)


def _split_of(path: str) -> str:
    return next(filter(None, map(split_named, path.split("/")[:-1])), "")


def _look_into(root: Path) -> tuple[Path | None, Listing]:
    """A folder's own manifest, which may know patients that its folders would lose; or else its files."""
    if tables := [path for path in root.iterdir() if path.name.casefold() == "manifest.csv"]:
        return tables[0], Listing()
    listing = list_files(root)
    inner = [path for path in listing.others if PurePosixPath(path).name.casefold() == "manifest.csv"]
    covers_all = len(inner) == 1 and all(
        path.startswith(inner[0].rpartition("/")[0]) for path in listing.images
    )
    return root / inner[0] if covers_all else None, listing
