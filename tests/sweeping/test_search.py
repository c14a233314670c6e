from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from fibonet.errors import FibonetError
from fibonet.sweeping.ledger import next_trial
from fibonet.sweeping.plan import SweepPlan


def plan_of(method="random", **parameters):
    return SweepPlan.of({"method": method, "parameters": parameters}, Path("sweep.yaml"))


def search(plan, count, objective=lambda _: 0.0):
    trials = []
    for _ in range(count):
        trials.append(next_trial(plan, trials))
        trials[-1].score = objective(trials[-1].settings)
    return trials


@pytest.mark.parametrize(
    ("spec", "oracle"),
    [
        ({"min": 0.5, "max": 2}, stats.uniform(0.5, 1.5)),
        ({"min": 2, "max": 5}, stats.randint(2, 6)),
        ({"distribution": "log_uniform_values", "min": 1e-4, "max": 0.1}, stats.loguniform(1e-4, 0.1)),
        ({"distribution": "log_uniform", "min": -3, "max": 0}, stats.loguniform(np.exp(-3), 1)),
        ({"distribution": "normal", "mu": 1, "sigma": 2}, stats.norm(1, 2)),
        ({"distribution": "log_normal"}, stats.lognorm(1)),
        ({"values": [0, 1], "probabilities": [0.8, 0.2]}, stats.bernoulli(0.2)),
    ],
)
def test_distributions(spec, oracle):
    shares = [0.01, 0.3, 0.6, 0.99]
    assert [plan_of(x=spec).parameters["x"].at(u) for u in shares] == pytest.approx(
        oracle.ppf(shares), rel=1e-5
    )


def test_a_grid_visits_each_point_once():
    steps = {"distribution": "q_uniform", "min": 8, "max": 24, "q": 8}
    plan = plan_of("grid", data={"parameters": {"batch_size": steps}}, keep={"values": ["best", None]})
    points = {tuple(trial.settings.items()) for trial in search(plan, plan.grid_size)}
    assert points == {(("data.batch_size", n), ("keep", k)) for n in (8, 16, 24) for k in ("best", None)}


def test_the_bayesian_search_closes_in():
    def late_scores(method):
        trials = search(plan_of(method, x={"min": 0.0, "max": 1.0}), 30, lambda point: -abs(point["x"] - 0.8))
        return np.median([trial.score for trial in trials[15:]])

    assert late_scores("bayes") > late_scores("random") / 2


@pytest.mark.parametrize(
    ("method", "spec", "message"),
    [
        ("grid", {"min": 0.1, "max": 1}, "needs a list of `values` for x"),
        ("grid", {"min": 0, "max": 10**12}, "over 100,000"),
        ("random", {"min": 1}, "needs 'max'"),
        ("random", {"distribution": "beta", "min": 0, "max": 1}, "beta is unknown"),
        ("random", {"distribution": "log_uniform_values", "min": 0, "max": 1}, "above 0"),
        ("random", [1, 2], "a list of `values`"),
        ("anneal", {"value": 1}, "grid, random, bayes"),
    ],
)
def test_errors(method, spec, message):
    with pytest.raises(FibonetError, match=message):
        plan_of(method, x=spec)
