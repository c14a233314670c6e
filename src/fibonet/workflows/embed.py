"""`embed`: a vector for each scan, from a run's network."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fibonet.data.grouping.fingerprints import content_digest
from fibonet.data.grouping.similarity import Vectors
from fibonet.data.manifests.masks import masks_among
from fibonet.data.preprocessing import Preprocessing
from fibonet.errors import FibonetError
from fibonet.features.embedding import NetworkExtractor
from fibonet.features.extractor import Extractor, OrientedScan
from fibonet.inference.loading import load_network, load_predictor
from fibonet.inference.scans import ScanPredictor
from fibonet.inference.vectors import vectors_of_scans
from fibonet.readers.inputs import find_inputs, require_present
from fibonet.readers.reading import Reader, describe_unreadable
from fibonet.runs.folder import RunFolder
from fibonet.storage import PathLike, as_paths, replacing
from fibonet.tables import write_table

_SUFFIXES = (".csv", ".npz", ".npy")


class Embeddings(NamedTuple):
    """A row of `vectors` for each of `paths`."""

    paths: list[str]
    vectors: Vectors


def embed(
    run: PathLike,
    inputs: PathLike | Sequence[PathLike],
    output: PathLike | None = None,
    accelerator: str = "auto",
) -> Embeddings:
    """The features that a network's head reads, or those of an ensemble's extractors side by side."""
    target = Path(output).expanduser() if output else None
    if target and (target.suffix.casefold() not in _SUFFIXES or target.exists()):
        raise FibonetError(f"Give --output a new file whose name ends in .csv, .npz or .npy, not {target}.")
    given = as_paths(inputs)
    require_present(given)
    preprocessing, extractors = _load(Path(run).expanduser(), accelerator)
    version = preprocessing.version
    found = find_inputs(given, version, masks_among, preprocessing.sequences)
    reader = Reader(list(found.names), content_digest, "Reading", version)
    scans = [OrientedScan(reader.paths[index], digest) for index, digest in reader]
    blocks = [np.hstack([*block.values()]) for block in vectors_of_scans(extractors, scans, reader.failures)]
    # Nothing is written, as a missing row would shift the rest of an array.
    if failures := found.failures | reader.failures:
        raise FibonetError(describe_unreadable(failures))
    embeddings = Embeddings(list(found.names.values()), np.concatenate(blocks))
    if target:
        _save(embeddings, target)
    return embeddings


def _load(run: Path, accelerator: str) -> tuple[Preprocessing, Sequence[Extractor]]:
    """The preprocessing is that of the run's data. An ensemble's extractors may each have another."""
    if run.suffix.casefold() == ".onnx":
        raise FibonetError(f"{run} gives only answers. Give the run that it was exported from.")
    if RunFolder(run).has_model_folder:
        predictor = load_predictor(run, accelerator)
        if not isinstance(predictor, ScanPredictor):
            raise FibonetError(f"{run} is no model of scans. Give a run of `fit` or `ensemble`.")
        return predictor.preprocessing, predictor.extractors
    network = load_network(run, accelerator)
    stored = network.checkpoint
    return network.preprocessing, [
        NetworkExtractor(
            run.name, stored.architecture, network.preprocessing, network.device, False, stored.weights
        )
    ]


def _save(embeddings: Embeddings, file: Path) -> None:
    paths, vectors = embeddings
    suffix = file.suffix.casefold()
    if suffix == ".csv":
        header = ["path", *(f"feature_{number}" for number in range(vectors.shape[1]))]
        # As numbers, which get no apostrophe for their minus sign.
        write_table(file, header, ([path, *row] for path, row in zip(paths, vectors, strict=True)))
        return
    with replacing(file) as draft, draft.open("wb") as opened:
        if suffix == ".npz":
            np.savez(opened, paths=paths, vectors=vectors)
        else:
            np.save(opened, vectors)
