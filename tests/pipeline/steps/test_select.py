"""Feature selection, against scikit-learn and statsmodels."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import feature_selection as fs
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import mutual_info_score
from statsmodels.stats.outliers_influence import variance_inflation_factor

from mlrun.pipeline.declaration import STEPS
from tests.pipeline import tables
from tests.pipeline.tables import BINARY, DENSE, LINEAR, MULTICLASS, REGRESSION, numbers, signal_rows, trained_on


def chosen_by(selector, rows):
    return [rows.names[at] for at in selector.fit(rows.values, rows.y).get_support(indices=True)]


@pytest.mark.parametrize(
    ("name", "task", "reference"),
    [
        ("anova", MULTICLASS, fs.SelectKBest(fs.f_classif, k=4)),
        ("anova", REGRESSION, fs.SelectKBest(fs.f_regression, k=4)),
        ("chi2", BINARY, fs.SelectKBest(fs.chi2, k=4)),
        ("rfe", REGRESSION, fs.RFE(Ridge(), n_features_to_select=4)),
    ],
)
def test_selection_equals_scikit_learn(name, task, reference):
    rows = signal_rows(task)
    assert trained_on(rows, task=task, scale="none", select={"name": name, "k": 4}).names == chosen_by(reference, rows)


def test_forward_equals_scikit_learn_on_the_splitters_folds():
    rows = replace(signal_rows(REGRESSION), group=np.arange(300) // 10)
    folds = [(fold.train, fold.valid) for fold in tables.context_for(REGRESSION).splitter.folds(rows)]
    reference = fs.SequentialFeatureSelector(
        LinearRegression(), n_features_to_select=5, cv=folds, scoring="neg_mean_squared_error"
    )
    assert trained_on(rows, task=REGRESSION, select={"name": "forward", "k": 5}).names == chosen_by(reference, rows)


@pytest.mark.parametrize("task", [BINARY, MULTICLASS, REGRESSION], ids=lambda task: task.kind)
@pytest.mark.parametrize(
    "choice",
    [
        {"name": "mutual_info", "k": 2},
        {"name": "model", "k": 2},
        {"name": "model", "estimator": "trees"},
        {"name": "rfe", "estimator": "trees", "k": 2, "step": 3},
        {"name": "forward", "k": 2},
    ],
    ids=str,
)
def test_selection_finds_the_signal(choice, task):
    assert trained_on(signal_rows(task), task=task, select=choice).names == ["x2", "x5"]


@pytest.mark.parametrize("name", [step.name for step in STEPS["select"] if step.fit])
def test_k_past_the_columns_keeps_them_all(name):
    rows = signal_rows(BINARY)
    assert trained_on(rows, select={"name": name, "k": 50}).names == rows.names


@pytest.mark.parametrize("choice", [{"name": "variance", "threshold": 99}, {"name": "model", "alpha": 99}])
def test_selection_never_leaves_nothing(choice):
    assert len(trained_on(signal_rows(BINARY), select=choice).names) == 1


def test_variance_is_judged_before_automatic_scaling():
    rows = numbers(np.random.default_rng(0).normal(size=(100, 3)) * [5, 0.01, 3])
    made = trained_on(rows, LINEAR, select={"name": "variance", "threshold": 0.5})
    assert made.names == ["x0", "x2"]
    assert_allclose(made.values.std(axis=0), 1)


def test_correlation_and_vif_drop_redundant_columns():
    a, b, c, noise = np.random.default_rng(0).normal(size=(4, 200))
    rows = numbers(np.column_stack([a, b, -a + noise / 100, a + b, c, np.ones(200)]))
    assert trained_on(rows, select="correlation").names == ["x0", "x1", "x3", "x4"]
    design = np.column_stack([np.ones(200), trained_on(rows, select="vif").values])
    assert design.shape[1] == 4
    assert max(variance_inflation_factor(design, at) for at in (1, 2, 3)) <= 10


def test_terms_are_selected_while_sparse_for_a_dense_model():
    rng = np.random.default_rng(0)
    present, target = rng.random((200, 12)) < 0.3, rng.integers(2, size=200)
    rows = tables.texts([" ".join(f"w{at:02}" for at in np.flatnonzero(row)) for row in present], target)
    made = trained_on(rows, DENSE, select={"name": "mutual_info", "k": 3})
    best = np.argsort([mutual_info_score(column, target) for column in present.T])[-3:]
    assert made.names == [f"note:w{at:02}" for at in sorted(best)]
    assert isinstance(made.values, np.ndarray)
