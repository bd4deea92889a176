"""How `auto` weighs its members, on outputs whose best combination is known."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

from mlrun.config.settings import Choice
from mlrun.core.predictions import Predictions
from mlrun.core.task import Task
from mlrun.ensembles.weights import learn_weighting
from mlrun.metrics.measures import resolve_measures


def weighting_of(task, actual, outputs, rows=None, weight=None):
    truth = Predictions(task, actual, outputs[0], weight)
    rows = np.arange(len(actual)) if rows is None else rows
    return learn_weighting(outputs, truth, rows, resolve_measures([], task)[0], np.empty(0))


def drawn(probabilities, rng):
    return (rng.random((len(probabilities), 1)) > probabilities.cumsum(axis=1)).sum(axis=1)


@pytest.mark.parametrize("classes", [2, 4])
def test_independent_evidence_is_multiplied_and_noise_gets_no_weight(classes):
    rng = np.random.default_rng(classes)
    first, second, noise = rng.normal(size=(3, 20_000, classes))
    truth, outputs = softmax(first + second, axis=1), [softmax(each, axis=1) for each in (first, second, noise)]
    weighting = weighting_of(Task("classification", tuple("abcd"[:classes])), drawn(truth, rng), outputs)
    assert_allclose(weighting.weights, [0.5, 0.5, 0], atol=0.02)
    assert weighting.rule.power == pytest.approx(2, abs=0.1)
    assert np.abs(weighting.combine(outputs) - truth).mean() < 0.01


def test_only_the_given_rows_and_their_weights_are_learned_from():
    rng = np.random.default_rng(0)
    scores, half = 2 * rng.normal(size=(2, 8000)), np.arange(8000) // 4000
    actual = (rng.random(8000) < expit(scores[half, np.arange(8000)])).astype(int)
    task, outputs = Task("classification", ("a", "b")), [np.column_stack([expit(-s), expit(s)]) for s in scores]
    assert weighting_of(task, actual, outputs, rows=np.arange(4000)).weights[0] > 0.95
    assert weighting_of(task, actual, outputs, weight=half + 1e-6).weights[1] > 0.95


def test_values_are_weighted_by_inverse_variance_and_a_wild_one_is_bounded():
    rng = np.random.default_rng(0)
    actual = rng.uniform(0, 10, 20_000)
    outputs = [actual + rng.normal(scale=spread, size=len(actual)) for spread in (1, 2)]
    weighting = weighting_of(Task("regression"), actual, outputs)
    assert_allclose(weighting.weights, [0.8, 0.2], atol=0.03)
    assert weighting.combine([np.array([5.0]), np.array([1e9])]).item() == pytest.approx(8, abs=0.5)


def test_a_lone_member_is_bounded_too():
    actual = np.arange(100.0)
    weighting = weighting_of(Task("regression"), actual, [actual, actual[::-1]])
    assert weighting.weights == [1, 0]
    assert weighting.combine([np.array([150.0, 1e9]), np.zeros(2)]).tolist() == [150, 198]


@pytest.mark.parametrize("metric", ["rmse", "r2"])
@pytest.mark.parametrize(("worth", "expected"), [(0.01, [0.92, 0.08]), (0.2, [1, 0])])
def test_a_costly_member_stays_only_if_it_lowers_the_error_by_more_than_it_costs(metric, worth, expected):
    rng = np.random.default_rng(0)
    actual = rng.uniform(0, 10, 20_000)
    # The second member lowers the squared error by a twelfth.
    outputs = [actual + rng.normal(scale=spread, size=len(actual)) for spread in (1, 11**0.5)]
    truth = Predictions(Task("regression"), actual, outputs[0])
    [measure] = resolve_measures([Choice(name=metric)], truth.task)
    costs = SimpleNamespace(penalty=lambda used: worth * (1 in used))
    weighting = learn_weighting(outputs, truth, np.arange(20_000), measure, np.empty(0), costs)
    assert_allclose(weighting.weights, expected, atol=0.02)


def test_of_two_costly_classifiers_the_copy_goes_and_the_other_takes_its_weight():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(2, 5000, 3))
    outputs = [softmax(each, axis=1) for each in (first, second, second)]
    truth = Predictions(Task("classification", tuple("abc")), drawn(softmax(first + second, axis=1), rng), outputs[0])
    measure = resolve_measures([], truth.task)[0]
    costs = SimpleNamespace(penalty=lambda used: 0.005 * len(used))
    weighting = learn_weighting(outputs, truth, np.arange(5000), measure, np.empty(0), costs)
    assert_allclose(sorted(weighting.weights), [0, 0.5, 0.5], atol=0.03)
    assert weighting.weights[0]
