"""The preprocessing version of an earlier run, which whatever continues it or learns from it must keep."""

from fibonet.data.preprocessing import VERSION
from fibonet.runs.folder import RunFolder
from fibonet.training.checkpoint import read_checkpoint


def preprocessing_version(run: RunFolder) -> int:
    """Of a run or series, finished or not; today's for one that has stored nothing yet."""
    if run.finished:
        stored = run.read_metrics().get("preprocessing", {})
        # An ensemble has an entry for each extractor.
        return stored.get("version") or min((entry["version"] for entry in stored.values()), default=VERSION)
    if checkpoint := max(run.checkpoints.glob("*.ckpt"), default=None):
        return read_checkpoint(checkpoint).data.preprocessing.version
    return next(map(preprocessing_version, run.members.values()), VERSION)
