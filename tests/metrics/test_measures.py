import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn import metrics as sk

from mlrun.config.settings import Choice, Costs
from mlrun.core.errors import ConfigError
from mlrun.core.predictions import Predictions
from mlrun.core.task import Task
from mlrun.metrics.declaration import METRICS
from mlrun.metrics.measures import resolve_measures

BINARY, REGRESSION = Task("classification", ("a", "b")), Task("regression")
POSITIVE = np.array([0.1, 0.6, 0.4, 0.9, 0.7])
SCORED = Predictions(BINARY, np.array([0, 0, 1, 1, 1]), np.column_stack([1 - POSITIVE, POSITIVE]), np.arange(1.0, 6))


def resolve(*written, task=BINARY, costs=None):
    return resolve_measures([Choice.model_validate(each) for each in written], task, costs)


def names(*written, task=BINARY):
    return [measure.name for measure in resolve(*written, task=task)]


def test_aliases_repeats_and_tables():
    assert names("ROC-AUC", "confusion", "neg_log_loss", "roc", "average_precision") == ["roc", "log_loss", "pr"]
    assert names() == list(BINARY.default_metrics)
    assert not resolve("neg_mean_squared_error", task=REGRESSION)[0].higher_is_better
    assert all(METRICS.get(alias) for alias in METRICS.aliases)


def test_one_metric_with_different_options_gets_different_names():
    low, high = ({"name": "pinball", "quantile": quantile} for quantile in (0.1, 0.9))
    assert names(low, high, "pinball", high, task=REGRESSION) == ["pinball", "pinball_0.9"]


@pytest.mark.parametrize("metric", list(METRICS), ids=lambda metric: metric.name)
def test_every_measure_can_be_pickled(metric):
    (measure,) = resolve(metric.name, task=Task(metric.tasks[0], ("a", "b")), costs=Costs(fp=1, fn=2))
    assert pickle.loads(pickle.dumps(measure)) == measure


@pytest.mark.parametrize(
    ("written", "task", "message"),
    [
        ("acuracy", BINARY, "Did you mean 'accuracy'"),
        ("rmse", BINARY, "is for regression"),
        ("confusion", REGRESSION, "needs classes"),
        ("cost", BINARY, "costs: "),
        ("cost", Task("classification", tuple("abc")), "two classes"),
        ("selection_rate", Task("classification", tuple("abc")), "two classes"),
        ({"name": "lift", "top": "many"}, BINARY, "below 1"),
        ({"name": "pinball", "quantil": 0.9}, REGRESSION, "Did you mean 'quantile'"),
        ({"name": "pinball", "quantile": 90}, REGRESSION, "below 1"),
        ({"name": "ece", "bins": 2.5}, BINARY, "whole number"),
        ("no_such_module.score", BINARY, "Cannot import"),
        ("math.pi", BINARY, "cannot be called"),
        ("sklearn.metrics.fbeta_score", BINARY, "beta"),
        ("sklearn.metrics.confusion_matrix", BINARY, "higher_is_better"),
        ({"name": "sklearn.metrics.max_error", "probabilities": True}, REGRESSION, "probabilities"),
    ],
)
def test_bad_metrics_are_refused(written, task, message):
    with pytest.raises(ConfigError, match=message) as raised:
        resolve(written, task=task)
    assert raised.value.key == "metrics"


def test_a_users_metric_gets_its_options_and_the_weights():
    (measure,) = pickle.loads(pickle.dumps(resolve({"name": "sklearn.metrics.fbeta_score", "beta": 2})))
    assert measure.score(SCORED) == sk.fbeta_score(SCORED.actual, POSITIVE > 0.5, beta=2, sample_weight=SCORED.weight)
    assert measure.higher_is_better and measure.reads == "decision"


def test_a_users_metric_can_take_probabilities():
    (measure,) = resolve({"name": "sklearn.metrics.log_loss", "probabilities": True})
    assert measure.score(SCORED) == pytest.approx(resolve("log_loss")[0].score(SCORED))
    assert not measure.higher_is_better


def test_the_direction_of_a_users_metric_is_found_unless_given():
    assert not resolve("sklearn.metrics.max_error", task=REGRESSION)[0].higher_is_better
    assert not resolve("sklearn.metrics.davies_bouldin_score", task=Task("clustering"))[0].higher_is_better
    assert resolve({"name": "sklearn.metrics.max_error", "higher_is_better": True}, task=REGRESSION)[0].higher_is_better


def test_a_users_metric_that_raises_is_undefined_with_its_message():
    (measure,) = resolve("sklearn.metrics.mean_gamma_deviance", task=REGRESSION)
    assert "ValueError" in measure.why_undefined(Predictions(REGRESSION, np.zeros(3), np.zeros(3)))


def test_scoring_and_splitting_import_no_heavy_library():
    code = """
import sys, mlrun.metrics.intervals, mlrun.metrics.thresholds, mlrun.metrics.paired, mlrun.splits.plan
list(mlrun.metrics.measures.METRICS)
assert not {"sklearn", "scipy", "pandas"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
