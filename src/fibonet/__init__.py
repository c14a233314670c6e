"""Brain-tumour MRI classification, for research."""

from importlib import import_module
from typing import Any

__version__ = "0.4.0"

# Imported on first use: torch and Lightning take seconds to load, and `--help` needs neither.
_HOMES = {
    "fit": "fibonet.workflows.fit",
    "validate": "fibonet.workflows.score",
    "test": "fibonet.workflows.score",
    "predict": "fibonet.workflows.predict",
    "load_predictor": "fibonet.inference.loading",
    "audit": "fibonet.workflows.audit",
    "compare": "fibonet.workflows.compare",
    "gradcam": "fibonet.workflows.gradcam",
    "sweep": "fibonet.workflows.sweep",
    "ensemble": "fibonet.workflows.ensemble",
    "descriptors": "fibonet.workflows.descriptors",
    "grade": "fibonet.workflows.grade",
    "export": "fibonet.workflows.export",
    "Classifier": "fibonet.training.classifier",
    "ScanDataModule": "fibonet.data.datamodule",
    "GradCAMCallback": "fibonet.training.gradcam",
    "FibonetError": "fibonet.errors",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fibonet' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*globals(), *_HOMES]
