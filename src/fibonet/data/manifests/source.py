"""From a user's data settings to a manifest."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from fibonet.data.manifests import catalogue
from fibonet.data.manifests.columns import is_header
from fibonet.data.manifests.labelling import Labelling
from fibonet.data.manifests.listed import listed_files
from fibonet.data.manifests.manifest import Manifest
from fibonet.data.manifests.masks import without_empty_masks, without_misfits
from fibonet.data.manifests.patients import with_pattern_patients
from fibonet.data.manifests.sites import with_sites
from fibonet.data.manifests.slicing import SliceRule, Slicing, sliced
from fibonet.data.manifests.stacking import require_every_sequence
from fibonet.data.manifests.table import has_labels, is_manifest, read_manifest
from fibonet.data.phantoms import cached_phantoms
from fibonet.data.preprocessing import VERSION
from fibonet.errors import FibonetError
from fibonet.readers.archives import is_archive, unpacked
from fibonet.readers.files import Listing, list_files
from fibonet.tables import read_sheets

NAMES = (*catalogue.KNOWN_SETS, "phantoms")
# As `data.table`, it passes over the tables in a folder.
NO_TABLE = "none"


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
    table: str | None = None
    label_column: str | None = None
    site_pattern: str | None = None
    sequences: list[str] | None = None

    def __post_init__(self) -> None:
        if not 0 < self.central_share <= 1:
            raise FibonetError("data.central_share must be above 0, and at most 1.")

    def load(self) -> Manifest:
        """A run of version 1 knows its scans by path and label, so it reads a layout as it did then."""
        if self.version == 1 and not (self.table or self.label_column):
            with suppress(FibonetError):
                return self._load(1)
        manifest = self.load_as_new()
        require_every_sequence(manifest, self.sequences)
        return manifest

    def load_as_new(self) -> Manifest:
        """By today's rules for layouts, as suits data that a run was not trained on."""
        return self._load(VERSION)

    def moved_to(self, root: str) -> Source:
        """A table that lay within the data has moved with it."""
        if self.root and self.table and Path(self.table).is_relative_to(self.root):
            moved = Path(root).expanduser() / Path(self.table).relative_to(self.root)
            return replace(self, root=root, table=str(moved) if moved.is_file() else self.table)
        return replace(self, root=root)

    def completed(self, manifest: Manifest, picked: Collection[str] = ()) -> Manifest:
        """With the patterns' patients and sites, and volumes as slices. A manifest's rows are `picked`."""
        scans = manifest.scans
        if self.name == "brain-15":
            scans = [replace(scan, label=catalogue.without_sequence(scan.label)) for scan in scans]
        if self.patient_pattern:
            scans = with_pattern_patients(scans, self.patient_pattern)
            manifest = replace(manifest, patients_from="data.patient_pattern", patients_guessed=False)
        manifest = replace(manifest, scans=scans, synthetic=not self.root and self.name == "phantoms")
        slicing = Slicing(self.slices, self.central_share, self.version, self.sequences)
        manifest = sliced(manifest, slicing, set(picked))
        manifest = with_sites(manifest, self.site_pattern)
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
        if given := self.root or (None if self.name or self.table == NO_TABLE else self.table):
            root = Path(given).expanduser()
            if not root.exists():
                raise FibonetError(f"{root} does not exist. Point --data.root at a folder, a zip or a table.")
            return unpacked(root) if is_archive(root) else root
        if self.name is None:
            raise FibonetError(
                f"No data. Give --data.root PATH, or --data.name with one of {', '.join(NAMES)}."
            )
        return cached_phantoms() if self.name == "phantoms" else catalogue.fetch(self.name)

    def _load(self, rules: int) -> Manifest:
        root = self._locate()
        table, listing = self._table_in(root, rules)
        sheets = read_sheets(table, is_header, is_western=rules == 1) if table else []
        is_found = table and root.is_dir() and not (self.table or self.label_column)
        if is_found and rules > 1 and not has_labels(sheets[0]):
            # It may only list the files, as with their checksums.
            with suppress(FibonetError):
                manifest = self._labelling(root, listing, rules).by_content(with_tables=True)
                if len(manifest.classes) > 1:
                    return self.completed(without_misfits(manifest, self.version))
        # A table that is given beside a root is about that root's files, wherever its paths lead.
        is_alone = root.is_file() or not self.table
        if is_alone and len(manifests := list(filter(is_manifest, sheets))) == 1:
            manifest = read_manifest(manifests[0], self.label_column, rules)
            return self.completed(listed_files(manifest, rules), {scan.path for scan in manifest.scans})
        folder = table.parent if table and is_alone else root
        labelling = self._labelling(folder, listing if folder == root else None, rules)
        manifest = labelling.by_table(sheets) if table else labelling.by_content(rules > 1 and not self.table)
        return self.completed(without_misfits(manifest, self.version))

    def _labelling(self, folder: Path, listing: Listing | None, rules: int) -> Labelling:
        return Labelling(
            folder,
            listing or list_files(folder, rules),
            self.label_column,
            self.patient_folders,
            bool(self.patient_pattern),
            rules,
        )

    def _table_in(self, root: Path, rules: int) -> tuple[Path | None, Listing | None]:
        """The given table or the folder's manifest; and the files, if they had to be listed."""
        if root.is_file():
            if self.table and Path(self.table).expanduser().resolve() != root.resolve():
                raise FibonetError(f"{root} is a table already. With data.table, give a folder as data.root.")
            return root, None
        if not self.table:
            return _look_into(root, rules)
        if self.table.casefold() == NO_TABLE:
            return None, None
        file = Path(self.table).expanduser()
        return root / file if (root / file).is_file() and not file.is_file() else file, None


def _look_into(root: Path, version: int) -> tuple[Path | None, Listing | None]:
    """A folder's own manifest, which may know patients that its folders would lose; or else its files."""
    if tables := [path for path in root.iterdir() if path.name.casefold() == "manifest.csv"]:
        return tables[0], None
    listing = list_files(root, version)
    inner = [path for path in listing.others if PurePosixPath(path).name.casefold() == "manifest.csv"]
    covers_all = len(inner) == 1 and all(
        path.startswith(inner[0].rpartition("/")[0]) for path in listing.images
    )
    return root / inner[0] if covers_all else None, listing
