# The lazy names of `__init__.py`, for type checkers and editors. A test keeps the two alike.

from fibonet.data.datamodule import ScanDataModule as ScanDataModule
from fibonet.ensembles.extractors import FeatureExtractor as FeatureExtractor
from fibonet.errors import FibonetError as FibonetError
from fibonet.inference.loading import load_predictor as load_predictor
from fibonet.training.classifier import Classifier as Classifier
from fibonet.training.gradcam import GradCAMCallback as GradCAMCallback
from fibonet.workflows.audit import audit as audit
from fibonet.workflows.compare import compare as compare
from fibonet.workflows.descriptors import descriptors as descriptors
from fibonet.workflows.embed import embed as embed
from fibonet.workflows.ensemble import ensemble as ensemble
from fibonet.workflows.export import export as export
from fibonet.workflows.fit import fit as fit
from fibonet.workflows.gradcam import gradcam as gradcam
from fibonet.workflows.grade import grade as grade
from fibonet.workflows.predict import predict as predict
from fibonet.workflows.score import test as test
from fibonet.workflows.score import validate as validate
from fibonet.workflows.sweep import sweep as sweep

__version__: str
