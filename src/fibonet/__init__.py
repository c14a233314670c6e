"""Brain-tumour MRI classification, for research."""

from typing import Any

from fibonet import kinds

__version__ = "0.4.0"

# Imported on first use, like the function of each kind of run. `__init__.pyi` shows them to editors.
_PUBLIC = {
    "Classifier": "fibonet.training.classifier",
    "FeatureExtractor": "fibonet.ensembles.extractors",
    "FibonetError": "fibonet.errors",
    "GradCAMCallback": "fibonet.training.gradcam",
    "ScanDataModule": "fibonet.data.datamodule",
    "audit": "fibonet.workflows.audit",
    "compare": "fibonet.workflows.compare",
    "descriptors": "fibonet.workflows.descriptors",
    "embed": "fibonet.workflows.embed",
    "export": "fibonet.workflows.export",
    "gradcam": "fibonet.workflows.gradcam",
    "load_predictor": "fibonet.inference.loading",
    "predict": "fibonet.workflows.predict",
    "sweep": "fibonet.workflows.sweep",
    "test": "fibonet.workflows.score",
    "validate": "fibonet.workflows.score",
}

__all__ = [*_PUBLIC, *(kind.command for kind in kinds.KINDS)]


def __getattr__(name: str) -> Any:
    if name in _PUBLIC:
        return kinds.resolve(f"{_PUBLIC[name]}:{name}")
    if kind := kinds.kind_of(name):
        return kinds.resolve(kind.function)
    raise AttributeError(f"module 'fibonet' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), *__all__]
