"""Fitted classifiers in skops files. Opening one builds only the types listed here, and runs no pickle."""

from pathlib import Path
from typing import Any

from fibonet.errors import FibonetError, some
from fibonet.runs.model_file import write_description
from fibonet.storage import replacing

_FILE = "classifier.skops"
# Beside what skops trusts itself. Stored files name these, so none may move.
TRUSTED = (
    "fibonet.ensembles.boosting.StumpBoost",
    "fibonet.ensembles.el_apmc.ELAPMC",
    "fibonet.ensembles.elm.ELM",
    "fibonet.ensembles.svd.EnergySVD",
    "fibonet.ensembles.svm.Duels",
    "fibonet.ensembles.svm.KernelSVM",
    "fibonet.ensembles.voting.Vote",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.gaussian_process._gpc._BinaryGaussianProcessClassifierLaplace",
    "sklearn.gaussian_process.kernels.ConstantKernel",
    "sklearn.gaussian_process.kernels.Product",
    "sklearn.gaussian_process.kernels.RBF",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.metrics._dist_metrics.ManhattanDistance64",
    "sklearn.metrics._dist_metrics.MinkowskiDistance64",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.tree._tree.Tree",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGBClassifier",
)


def save_model(folder: Path, description: dict[str, Any], model: Any) -> None:
    from skops import io

    with replacing(folder / _FILE) as draft:
        io.dump(model, draft)
    write_description(folder, description)


def load_model(folder: Path) -> Any:
    from skops import io

    file = folder / _FILE
    try:
        if foreign := set(io.get_untrusted_types(file=file)).difference(TRUSTED):
            raise FibonetError(
                f"{file} holds {some(sorted(foreign))}, which fibonet does not open. Use another run."
            )
        return io.load(file, trusted=list(TRUSTED))
    except FibonetError, PermissionError:
        raise
    except Exception as error:  # A cut or foreign file can fail in any way.
        raise FibonetError(f"{file} is missing or damaged. Restore it, or repeat the run.") from error


def require_storable(model: Any, name: str) -> None:
    from skops import io

    try:
        foreign = set(io.get_untrusted_types(data=io.dumps(model))).difference(TRUSTED)
    except Exception as error:  # skops has no one type for what it cannot write.
        foreign = {type(error).__name__}
    if foreign:
        raise FibonetError(
            f"{name} cannot be stored safely ({some(sorted(foreign))}). Choose another classifier."
        )
