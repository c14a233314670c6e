"""Fitted scikit-learn models as steps of `formulas`, which need none of scikit-learn's state.

A model is known by its class name, and only its attributes are read, so a record from an old file serves too.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from fibonet.ensembles import formulas
from fibonet.ensembles.base import Matrix, as_logits
from fibonet.ensembles.formulas import Step, Tree, summed
from fibonet.ensembles.svm import OneAgainstOne


def as_formula(model: Any) -> Step:
    """A classifier's `logits_of`, or a transformer's `transform`. An unknown class is a `KeyError`."""
    return _CONVERTERS[type(model).__name__](model)


def _chain(*steps: Step) -> Step:
    return partial(formulas.chain, steps=steps)


def _side_by_side(steps: Iterable[Step]) -> Step:
    return partial(formulas.side_by_side, steps=list(steps))


def _affine(weights: Matrix, offsets: Matrix | float = 0.0) -> Step:
    return partial(formulas.affine, weights=weights, offsets=offsets)


def _rescale(scales: Matrix | float = 1.0, offsets: Matrix | float = 0.0) -> Step:
    return partial(formulas.rescale, scales=scales, offsets=offsets)


def _kernel(centres: Matrix, name: str, **settings: float) -> Step:
    return partial(formulas.kernel, centres=centres, name=name, settings=settings)


def _distances(centres: Matrix, metric: str = "sqeuclidean") -> Step:
    return partial(formulas.distances, centres=centres, metric=metric)


def _centred(model: Any) -> Step:
    """Of two classes' scores, scikit-learn gives only the difference."""
    return _affine(np.eye(2) - 0.5) if len(model.classes_) == 2 else _chain()


def _linear(model: Any) -> Step:
    return _chain(_affine(np.atleast_2d(model.coef_).T, model.intercept_), formulas.class_scores)


def _perceptron_layers(model: Any) -> Step:
    activation = _chain() if model.activation == "identity" else formulas.FORMULAS[model.activation]
    *hidden, last = map(_affine, model.coefs_, model.intercepts_, strict=True)
    output = [special.expit, formulas.class_shares] if len(model.classes_) == 2 else [formulas.softmax]
    return _chain(*(_chain(layer, activation) for layer in hidden), last, *output, as_logits)


def _tree(model: Any, values: Matrix | None = None) -> Tree:
    nodes = model.tree_
    values = nodes.value[:, 0] if values is None else values
    return Tree(nodes.children_left, nodes.children_right, nodes.feature, nodes.threshold, values)


def _averaged(trees: list[Tree]) -> Step:
    return _chain(summed(trees), _rescale(1 / len(trees)), as_logits)


def _bagging(model: Any) -> Step:
    trees = zip(map(_tree, model.estimators_), model.estimators_features_, strict=True)
    return _averaged([tree._replace(features=seen[tree.features.clip(min=0)]) for tree, seen in trees])


def _adaboost(model: Any) -> Step:
    says, against = model.estimator_weights_ / model.estimator_weights_.sum(), -1 / (len(model.classes_) - 1)
    # Boosting that stops early leaves weights without a tree.
    return summed(
        _tree(stump, say * np.where(formulas.highest(stump.tree_.value[:, 0]), 1, against))
        for stump, say in zip(model.estimators_, says, strict=False)
    )


def _gradient_boosting(model: Any) -> Step:
    columns = [summed(map(_tree, trees)) for trees in zip(*model.estimators_, strict=True)]
    logs = np.zeros(len(model.classes_)) if model.init_ == "zero" else np.log(model.init_.class_prior_)
    start = logs - logs.mean() if len(logs) > 2 else np.diff(logs) / (2 if model.loss == "exponential" else 1)
    return _chain(_side_by_side(columns), _rescale(model.learning_rate, start), formulas.class_scores)


def _histogram_boosting(model: Any) -> Step:
    def tree(predictor: Any) -> Tree:
        left, right, features = (predictor.nodes[key].astype(int) for key in ("left", "right", "feature_idx"))
        return Tree(
            left, right, features, predictor.nodes["num_threshold"], predictor.nodes["value"][:, None]
        )

    # Its trees have no public attribute.
    columns = [summed(map(tree, trees), "float64") for trees in zip(*model._predictors, strict=True)]
    return _chain(_side_by_side(columns), _rescale(offsets=model._baseline_prediction), formulas.class_scores)


def _svm(model: Any) -> Step:
    cells = len(model.support_vectors_) + len(model.classes_) ** 2
    return partial(formulas.in_blocks, step=_whole_svm(model), cells_a_row=cells)


def _whole_svm(model: Any) -> Step:
    # The value of gamma="scale" has no public attribute.
    settings = {"gamma": model._gamma, "coef0": model.coef0, "degree": model.degree}
    kernel, machines = _kernel(model.support_vectors_, model.kernel, **settings), OneAgainstOne.of(model)
    if model.decision_function_shape == "ovr":
        return _chain(kernel, partial(formulas.pairwise_scores, duels=machines))
    margins, classes = partial(formulas.pairwise_margins, duels=machines), np.eye(len(model.classes_))
    if getattr(model, "probability", False) is True:
        coupling = partial(formulas.pairwise_coupling, classes=len(classes))
        answer = [_rescale(-model._probA, -model._probB), special.expit, coupling]
    else:
        first, second = np.triu_indices(len(classes), 1)
        wins = _affine(classes[first] - classes[second], classes[second].sum(axis=0))
        answer = [partial(formulas.above, threshold=0), wins, formulas.highest]
    return _chain(kernel, margins, *answer, as_logits)


def _calibrated(model: Any) -> Step:
    def curve(fitted: Any) -> Step:
        if type(fitted).__name__ == "IsotonicRegression":
            return partial(formulas.interpolate, knots=fitted.X_thresholds_, values=fitted.y_thresholds_)
        return _chain(_rescale(-fitted.a_, -fitted.b_), special.expit)

    def fold(fitted: Any) -> Step:
        lines = zip(fitted.estimator.coef_, fitted.estimator.intercept_, fitted.calibrators, strict=True)
        columns = (_chain(_affine(line[:, None], offset), curve(fit)) for line, offset, fit in lines)
        return _chain(_side_by_side(columns), formulas.class_shares)

    return _chain(partial(formulas.average, steps=list(map(fold, model.calibrated_classifiers_))), as_logits)


def _gaussian_process(model: Any) -> Step:
    def column(binary: Any) -> Step:
        scale, variance = binary.kernel_.k2.length_scale, binary.kernel_.k1.constant_value
        terms = {"residuals": binary.y_train_ - binary.pi_, "roots": binary.W_sr_, "cholesky": binary.L_}
        kernel = _kernel(binary.X_train_.astype(np.float64), "rbf", gamma=0.5 / scale**2)
        return _chain(kernel, partial(formulas.gaussian_process, variance=variance, **terms))

    binaries = getattr(model.base_estimator_, "estimators_", [model.base_estimator_])
    return _chain(_side_by_side(map(column, binaries)), formulas.class_shares, as_logits)


def _quadratic_discriminant(model: Any) -> Step:
    columns = (
        _chain(_rescale(offsets=-mean), _affine(rotation / np.sqrt(scales)), _distances(0 * scales[None]))
        for mean, rotation, scales in zip(model.means_, model.rotations_, model.scalings_, strict=True)
    )
    offsets = np.log(model.priors_) - np.array([np.log(scales).sum() for scales in model.scalings_]) / 2
    return _chain(_side_by_side(columns), _rescale(-0.5, offsets), _centred(model))


def _nearest_centroid(model: Any) -> Step:
    priors, deviations = model.class_prior_, model.within_class_std_dev_
    if model.metric == "manhattan" and np.allclose(priors, 1 / len(priors)):
        return _chain(_distances(model.centroids_, "cityblock"), _rescale(-1), formulas.highest, as_logits)
    scales = 1 / np.where(deviations == 0, 1, deviations).astype(np.float64)
    distances = _distances(model.centroids_ * scales, model.metric.replace("manhattan", "cityblock"))
    scores = _chain(_rescale(scales), distances, np.square, _rescale(-1, 2 * np.log(priors)))
    if model.metric == "manhattan":
        return _chain(scores, formulas.highest, as_logits)
    return _chain(scores, _centred(model))


def _label_propagation(model: Any) -> Step:
    labels = model.label_distributions_
    if model.kernel == "knn":
        sums: Step = partial(
            formulas.neighbour_sums, centres=model.X_, values=labels, count=model.n_neighbors
        )
    else:
        sums = _chain(_kernel(model.X_, "rbf", gamma=model.gamma), _affine(labels))
    return _chain(sums, formulas.class_shares, as_logits)


def _gaussian_bayes(model: Any) -> Step:
    terms = {"means": model.theta_, "variances": model.var_, "priors": model.class_prior_}
    return _chain(partial(formulas.gaussian_bayes, **terms), as_logits)


def _bayes(*log_likelihoods: Step) -> Step:
    return _chain(*log_likelihoods, formulas.softmax, as_logits)


def _bernoulli_bayes(model: Any) -> Step:
    present = model.feature_log_prob_
    absent = np.log(-np.expm1(present))
    binary = _chain() if model.binarize is None else partial(formulas.above, threshold=model.binarize)
    return _bayes(binary, _affine((present - absent).T, model.class_log_prior_ + absent.sum(axis=1)))


def _dummy(model: Any) -> Step:
    priors = model.class_prior_
    if model.strategy == "stratified":
        return _chain(partial(formulas.guesses, priors=priors, seed=model.random_state), as_logits)
    shares = {
        "prior": priors,
        "most_frequent": formulas.highest(priors[None]),
        "uniform": np.full(len(priors), 1 / len(priors)),
        "constant": model.classes_ == model.constant,
    }
    return _affine(np.zeros((model.n_features_in_, 1)), as_logits(shares[model.strategy]))


_LINEAR = (
    "LinearDiscriminantAnalysis",
    "LinearSVC",
    "LogisticRegression",
    "LogisticRegressionCV",
    "PassiveAggressiveClassifier",
    "Perceptron",
    "RidgeClassifier",
    "RidgeClassifierCV",
    "SGDClassifier",
)
_CONVERTERS: dict[str, Callable[[Any], Step]] = dict.fromkeys(_LINEAR, _linear) | {
    "AdaBoostClassifier": _adaboost,
    "BaggingClassifier": _bagging,
    "BernoulliNB": _bernoulli_bayes,
    "CalibratedClassifierCV": _calibrated,
    "CategoricalNB": lambda model: _bayes(
        partial(formulas.category_sums, tables=model.feature_log_prob_), _rescale(1, model.class_log_prior_)
    ),
    "ComplementNB": lambda model: _bayes(_affine(model.feature_log_prob_.T)),
    "DecisionTreeClassifier": lambda model: _averaged([_tree(model)]),
    "DummyClassifier": _dummy,
    "EnergySVD": lambda model: _affine(model.components_.T),
    "ExtraTreeClassifier": lambda model: _averaged([_tree(model)]),
    "ExtraTreesClassifier": lambda model: _averaged(list(map(_tree, model.estimators_))),
    "GaussianNB": _gaussian_bayes,
    "GaussianProcessClassifier": _gaussian_process,
    "GradientBoostingClassifier": _gradient_boosting,
    "HistGradientBoostingClassifier": _histogram_boosting,
    "LabelPropagation": _label_propagation,
    "LabelSpreading": _label_propagation,
    "MinMaxScaler": lambda model: _rescale(model.scale_, model.min_),
    "MLPClassifier": _perceptron_layers,
    "MultinomialNB": lambda model: _bayes(_affine(model.feature_log_prob_.T, model.class_log_prior_)),
    "NearestCentroid": _nearest_centroid,
    "NuSVC": _svm,
    "PCA": lambda model: _affine(model.components_.T, -(model.mean_[None] @ model.components_.T)),
    "Pipeline": lambda model: _chain(*(as_formula(step) for _, step in model.steps)),
    "QuadraticDiscriminantAnalysis": _quadratic_discriminant,
    "RandomForestClassifier": lambda model: _averaged(list(map(_tree, model.estimators_))),
    "SVC": _svm,
}
