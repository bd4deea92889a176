"""Every score against scikit-learn's."""

import math
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats
from sklearn import metrics as sk

from mlrun.config.settings import Choice, Costs
from mlrun.core.predictions import Predictions
from mlrun.core.task import Task
from mlrun.metrics.measures import resolve_measures

BINARY, REGRESSION, CLUSTERING = Task("classification", ("a", "b")), Task("regression"), Task("clustering")
quick = settings(derandomize=True, deadline=None, max_examples=25, database=None)
draws = given(st.integers(0, 10_000), st.integers(8, 80), st.booleans())


def measure(name, task, **options):
    return resolve_measures([Choice(name=name, options=options)], task, Costs(fp=1, fn=5))[0]


def assert_scores(p, expected):
    for name, value in expected.items():
        assert measure(name, p.task).score(p) == pytest.approx(value, rel=1e-12, abs=1e-12, nan_ok=True), name


def binary(actual, positive, **more):
    return Predictions(BINARY, np.array(actual, dtype=int), np.column_stack([1 - np.array(positive), positive]), **more)


@pytest.mark.parametrize("classes", [2, 4])
@quick
@draws
def test_classification(classes, seed, size, weighted):
    rng = np.random.default_rng(seed)
    y = np.append(np.arange(classes), rng.integers(0, classes, size - classes))
    # Small whole numbers give ties and exact zeros.
    votes = rng.integers(0, 4, (size, classes)) + np.eye(classes)[rng.integers(0, classes, size)]
    output, w = votes / votes.sum(axis=1, keepdims=True), rng.exponential(size=size) if weighted else None
    p = Predictions(Task("classification", tuple("abcd"[:classes])), y, output, w, threshold=0.4)
    scores, each = output[:, 1] if classes == 2 else output, y if classes == 2 else np.eye(classes)[y]
    guess = (scores > 0.4) * 1 if classes == 2 else output.argmax(axis=1)
    (tn, fp), (fn, _) = sk.multilabel_confusion_matrix(y, guess, sample_weight=w).transpose(1, 2, 0)
    expected = {
        "accuracy": sk.accuracy_score(y, guess, sample_weight=w),
        "balanced_accuracy": sk.balanced_accuracy_score(y, guess, sample_weight=w),
        "mcc": sk.matthews_corrcoef(y, guess, sample_weight=w),
        "roc": sk.roc_auc_score(y, scores, sample_weight=w, multi_class="ovr"),
        "pr": sk.average_precision_score(each, scores, sample_weight=w),
        "log_loss": sk.log_loss(y, output, sample_weight=w),
        "brier": sk.brier_score_loss(y, scores, sample_weight=w),
        "specificity_macro": np.mean(tn / (tn + fp)),
        "specificity_weighted": np.average(tn / (tn + fp), weights=np.bincount(y, w)),
    }
    for suffix, average in (
        ("", "binary" if classes == 2 else "macro"),
        ("_macro", "macro"),
        ("_weighted", "weighted"),
    ):
        empty = np.nan if average == "binary" else 0
        rates = sk.precision_recall_fscore_support(y, guess, average=average, sample_weight=w, zero_division=empty)
        expected |= {name + suffix: rate for name, rate in zip(("precision", "recall", "f1"), rates, strict=False)}
    if classes == 2:
        expected["specificity"] = sk.recall_score(y, guess, pos_label=0, sample_weight=w)
        expected["cost"] = (fp[1] + 5 * fn[1]) / np.bincount(y, w).sum()
        expected["npv"] = sk.precision_score(y, guess, pos_label=0, sample_weight=w, zero_division=np.nan)
        expected["selection_rate"] = np.average(guess, weights=w)
        false_positive_rate, recall, _ = sk.roc_curve(y, scores, sample_weight=w)
        expected["ks"] = max(recall - false_positive_rate)
    assert_scores(p, expected)


def test_ks_is_scipys_and_gives_a_reversed_ranking_no_credit():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 300)
    scores = np.round(0.3 * y + 0.7 * rng.random(300), 1)
    assert_scores(binary(y, scores), {"ks": stats.ks_2samp(scores[y == 1], scores[y == 0]).statistic})
    assert_scores(binary(y, 1 - scores), {"ks": 0})


@pytest.mark.parametrize(("top", "rows"), [(0.1, 20), ("5%", 10)])
def test_lift_is_the_rate_in_the_top_rows_over_the_rate_in_all(top, rows):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"score": rng.random(200)}).assign(y=lambda each: rng.random(200) < each.score**2)
    expected = frame.nlargest(rows, "score").y.mean() / frame.y.mean()
    assert measure("lift", BINARY, top=top).score(binary(frame.y, frame.score)) == pytest.approx(expected)


def test_lift_shares_the_edge_among_tied_rows_and_counts_weights_as_copies():
    y, scores, copies = np.array([1, 1, 0, 0, 0]), np.array([0.9, 0.5, 0.5, 0.5, 0.1]), np.array([1, 2, 1, 1, 5])
    # The top 3 of 10 are the first row and half of the four that tie, so they hold 2 of the 3 positives.
    for p in (binary(y, scores, weight=copies / 7), binary(y.repeat(copies)[::-1], scores.repeat(copies)[::-1])):
        assert measure("lift", BINARY, top=0.3).score(p) == pytest.approx((2 / 3) / 0.3)


@quick
@draws
def test_regression(seed, size, weighted):
    rng = np.random.default_rng(seed)
    y, guess, w = rng.gamma(2, 3, size), rng.gamma(2, 3, size), rng.exponential(size=size) if weighted else None
    p = Predictions(REGRESSION, y, guess, w, feature_count=3)
    names = "mean_squared_error root_mean_squared_error mean_absolute_error mean_absolute_percentage_error r2_score"
    names += " root_mean_squared_log_error mean_pinball_loss mean_poisson_deviance"
    expected = {name: getattr(sk, name)(y, guess, sample_weight=w) for name in names.split()}
    expected["wape"] = expected["mean_absolute_error"] / np.average(y, weights=w)
    assert_scores(p, expected | {"adjusted_r2": expected["r2_score"]})
    upper = sk.mean_pinball_loss(y, guess, alpha=0.9, sample_weight=w)
    assert measure("pinball", REGRESSION, quantile=0.9).score(p) == pytest.approx(upper, rel=1e-12)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csr_array])
def test_clustering_counts_noise_as_one_more_cluster(form):
    rng = np.random.default_rng(0)
    labels, known = rng.integers(-1, 3, 90), rng.integers(-1, 3, 90)
    points = rng.normal(size=(90, 3)) + labels[:, None]
    expected = {
        "silhouette": sk.silhouette_score(points, labels),
        "calinski_harabasz": sk.calinski_harabasz_score(points, labels),
        "davies_bouldin": sk.davies_bouldin_score(points, labels),
        "inertia": sum(points[labels == k].var(axis=0).sum() * (labels == k).sum() for k in range(-1, 3)),
        "adjusted_rand": sk.adjusted_rand_score(known[known >= 0], labels[known >= 0]),
        "bic": 12.5,
    }
    p = Predictions(CLUSTERING, known, labels * 1.0, points=form(points), model_figures={"bic": 12.5})
    assert_scores(p, expected)
    assert measure("silhouette", CLUSTERING, sample=40).score(p) == pytest.approx(expected["silhouette"], abs=0.1)


def test_calibration_error_by_hand():
    assert_scores(binary([0, 1, 1, 1], [0.15, 0.15, 0.95, 0.95]), {"ece": (0.35 + 0.05) / 2})


def test_a_class_without_rows_is_left_out_of_the_mean():
    output = np.array([[0.7, 0.1, 0.2], [0.4, 0.1, 0.5], [0.5, 0.1, 0.4], [0.1, 0.1, 0.8]])
    p = Predictions(Task("classification", tuple("abc")), np.array([0, 0, 2, 2]), output)
    assert_scores(p, {"roc": 0.75, "f1": 0.5, "balanced_accuracy": 0.5})


def test_rows_of_weight_zero_count_for_nothing():
    assert_scores(binary([0, 1, 0], [0.9, 0.8, 0.1], weight=np.array([0.0, 1, 1])), {"pr": 1, "accuracy": 1})


numbers = partial(Predictions, REGRESSION)
clusters = partial(Predictions, CLUSTERING, np.full(3, -1), points=np.eye(3))


@pytest.mark.parametrize(
    ("name", "p", "reason"),
    [
        ("roc", binary([1, 1], [0.2, 0.7]), "one class"),
        ("pr", binary([0, 0], [0.2, 0.7]), "one class"),
        ("mcc", binary([0, 0], [0.2, 0.7]), "one class"),
        ("precision", binary([0, 1], [0.2, 0.3]), "predicted positive"),
        ("accuracy", binary([], []), "no rows"),
        ("accuracy", binary([0, 1], [0.2, np.nan]), "not finite"),
        ("mape", numbers(np.array([0.0, 1]), np.ones(2)), "target is 0"),
        ("wape", numbers(np.zeros(2), np.ones(2)), "every target is 0"),
        ("npv", binary([0, 1], [0.7, 0.9], weight=np.array([0.1, 0.2])), "predicted negative"),
        ("lift", binary([0, 0], [0.2, 0.7]), "one class"),
        ("rmsle", numbers(np.ones(2), np.array([-2.0, 1])), "prediction is -1"),
        ("poisson_deviance", numbers(np.ones(2), np.zeros(2)), "prediction is 0"),
        ("r2", numbers(np.full(3, 0.1), np.zeros(3)), "does not vary"),
        ("adjusted_r2", numbers(np.ones(3), np.zeros(3)), "does not vary"),
        ("silhouette", clusters(np.array([0, 0, -1])), "one cluster"),
        ("inertia", clusters(np.full(3, -1)), "noise"),
        ("aic", clusters(np.array([0, 0, 1])), "gmm"),
        ("adjusted_rand", clusters(np.array([0, 0, 1])), "data.label"),
    ],
)
def test_an_undefined_score_is_nan_with_a_reason(name, p, reason):
    assert math.isnan(measure(name, p.task).score(p))
    assert reason in measure(name, p.task).why_undefined(p)
