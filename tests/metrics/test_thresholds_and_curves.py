from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from benchmarks.coverage import BINARY, classifier, measure, several_classes
from mlrun.config.threshold_settings import ThresholdTarget
from mlrun.core.errors import ConfigError
from mlrun.core.predictions import Predictions
from mlrun.metrics.curves import curves
from mlrun.metrics.tables import calibration_bins, confusion
from mlrun.metrics.threshold_findings import threshold_findings
from mlrun.metrics.thresholds import best_threshold, threshold_sweep

quick = settings(derandomize=True, deadline=None, max_examples=20, database=None)


def sample(rows=60, seed=0, weighted=True, decimals=1):
    p = classifier(0.8, 0.3, weighted=weighted)(np.random.default_rng(seed), rows)
    return replace(p, output=p.output.round(decimals))


def binary(actual, positive):
    return Predictions(BINARY, np.array(actual), np.column_stack([1 - np.array(positive), positive]))


def at(p, threshold, name):
    return measure(name, BINARY).score(replace(p, threshold=threshold))


@pytest.mark.parametrize("name", ["f1", "accuracy", "balanced_accuracy", "mcc", "f1_macro", "precision", "cost"])
@quick
@given(st.integers(0, 10_000), st.booleans())
def test_no_threshold_beats_the_best(name, seed, weighted):
    p, goal = sample(seed=seed, weighted=weighted), measure(name, BINARY)
    every = [at(p, threshold, name) for threshold in [-1, *np.unique(p.output[:, 1])]]
    best = np.nanmax(every) if goal.higher_is_better else np.nanmin(every)
    assert at(p, best_threshold(p, goal), name) == pytest.approx(best)


@quick
@given(st.integers(0, 10_000), st.floats(0.3, 1))
def test_a_precision_floor_gets_the_best_recall_that_meets_it(seed, floor):
    p, goal = sample(seed=seed), ThresholdTarget(precision=floor)
    precision, recall, _ = sk.precision_recall_curve(p.actual, p.output[:, 1], sample_weight=p.weight)
    reachable = min(floor, precision[:-1].max())
    assert at(p, best_threshold(p, goal), "recall") == pytest.approx(recall[precision >= reachable - 1e-12].max())
    assert bool(threshold_findings(p, goal)) == (reachable < floor - 1e-12)


def test_the_threshold_lies_midway_even_between_neighbouring_floats():
    assert best_threshold(binary([0, 0, 1], [0.1, 0.2, 0.4]), measure("f1", BINARY)) == pytest.approx(0.3)
    close = binary([0, 1], [np.nextafter(1, 0), 1.0])
    assert at(close, best_threshold(close, measure("f1", BINARY)), "f1") == 1


def test_a_users_metric_can_be_the_goal():
    ours, theirs = (best_threshold(sample(), measure(name, BINARY)) for name in ("f1", "sklearn.metrics.f1_score"))
    assert ours == theirs


def test_a_metric_that_no_threshold_changes_is_refused():
    with pytest.raises(ConfigError, match="No threshold changes 'roc'"):
        best_threshold(sample(), measure("roc", BINARY))


def test_the_sweep_gives_the_scores_at_its_thresholds():
    p = sample()
    sweep = threshold_sweep(p)
    assert (np.diff(sweep.thresholds) > 0).all()
    for name in ("precision", "recall", "specificity", "f1"):
        assert getattr(sweep, name) == pytest.approx([at(p, threshold, name) for threshold in sweep.thresholds])


def test_curves_equal_scikit_learns():
    p = sample()
    arguments = {"y_true": p.actual, "y_score": p.output[:, 1], "sample_weight": p.weight}
    false_rate, true_rate, thresholds = sk.roc_curve(**arguments, drop_intermediate=False)
    precision, recall, _ = sk.precision_recall_curve(**arguments)
    roc, pr = curves(p, "roc")["roc"], curves(p, "pr")["pr"]
    np.testing.assert_allclose([roc.x, roc.y, pr.x, pr.y], [false_rate, true_rate, recall[::-1], precision[::-1]])
    assert roc.thresholds == [None, *thresholds[1:]]
    assert pr.chance == pytest.approx(np.average(p.actual, weights=p.weight))


def test_a_long_curve_is_thinned_and_keeps_its_area():
    p = sample(20_000, decimals=9)
    roc = curves(p, "roc")["roc"]
    assert 100 < len(roc.x) <= 402 and (roc.x[-1], roc.y[-1]) == (1, 1)
    assert sk.auc(roc.x, roc.y) == pytest.approx(measure("roc", BINARY).score(p), abs=1e-3)


def test_several_classes_get_a_curve_each_and_one_class_gets_none():
    assert list(curves(several_classes(np.random.default_rng(0), 100), "pr")) == ["pr:a", "pr:b", "pr:c", "pr:d"]
    assert curves(binary([1, 1], [0.2, 0.7]), "roc") == {}


def test_tables_equal_scikit_learns():
    p = sample()
    np.testing.assert_allclose(confusion(p).counts, sk.confusion_matrix(p.actual, p.predicted, sample_weight=p.weight))
    p = sample(300, weighted=False, decimals=3)
    bins = calibration_bins(p)
    expected = calibration_curve(p.actual, p.output[:, 1], n_bins=10, strategy="uniform")
    np.testing.assert_allclose([[each.observed for each in bins], [each.predicted for each in bins]], expected)
    assert sum(each.rows for each in bins) == 300
