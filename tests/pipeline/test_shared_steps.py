"""A search over a selection or a reduction fits the earlier steps, and the ranking or the PCA, once for each fold."""

import pytest
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from mlrun.pipeline import recipe
from mlrun.pipeline.steps import reduce, select, select_by_model
from tests.engine.test_shortcuts import FOLDS, plain_scores, table, tune

COUNTS = [3, 1, 2]


def count_calls(monkeypatch, module, name):
    calls = []
    function = getattr(module, name)
    monkeypatch.setattr(module, name, lambda *arguments: calls.append(name) or function(*arguments))
    return calls


def search(tmp_path, steps, name):
    model = {"name": "ridge", "space": {f"preprocessing.{name}": COUNTS, "alpha": [0.1, 100]}}
    settings = {"preprocessing": {"scale": "standard", **steps}, "compute": {"jobs": 1}}
    return tune(tmp_path, table(classes=False), model, "rmse", **settings)


@pytest.mark.parametrize(
    ("steps", "name", "shared", "library_step"),
    [
        ({"reduce": "pca"}, "reduce.n_components", (reduce, "_all_components"), PCA),
        ({"select": "anova"}, "select.k", (select, "f_scores"), lambda k: SelectKBest(f_regression, k=k)),
    ],
)
def test_every_count_has_the_librarys_scores(steps, name, shared, library_step, tmp_path, monkeypatch):
    assemblies = count_calls(monkeypatch, recipe, "fit_assembly")
    rankings = count_calls(monkeypatch, *shared)
    result = search(tmp_path, steps, name)
    assert len(assemblies) == len(rankings) == FOLDS + 1
    for candidate in result.candidates:
        count, alpha = candidate.searched.values()
        estimator = make_pipeline(library_step(count), Ridge(alpha))
        expected = list(plain_scores(estimator, {}, table(classes=False), classes=False))
        assert candidate.cv["rmse"].folds == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("step", "shared"), [("mutual_info", (select, "_dense_information")), ("model", (select_by_model, "_rank"))]
)
def test_a_shared_ranking_gives_the_scores_of_a_search_of_one_count(step, shared, tmp_path, monkeypatch):
    rankings = count_calls(monkeypatch, *shared)
    result = search(tmp_path, {"select": step}, "select.k")
    assert len(rankings) == FOLDS + 1
    last = result.candidates[-1]
    model = {"name": "ridge", "params": last.params, "preprocessing": last.preprocessing, "space": {}}
    alone = tune(tmp_path / "alone", table(classes=False), model, "rmse")
    assert alone.best.cv["rmse"].folds == pytest.approx(last.cv["rmse"].folds, rel=1e-12)


def test_a_selection_and_then_a_reduction_are_both_shared(tmp_path, monkeypatch):
    rankings = count_calls(monkeypatch, select, "f_scores")
    result = search(tmp_path, {"select": {"name": "anova", "k": 3}, "reduce": "pca"}, "reduce.n_components")
    assert len(rankings) == FOLDS + 1
    for candidate in result.candidates:
        count, alpha = candidate.searched.values()
        estimator = make_pipeline(SelectKBest(f_regression, k=3), PCA(count), Ridge(alpha))
        expected = list(plain_scores(estimator, {}, table(classes=False), classes=False))
        assert candidate.cv["rmse"].folds == pytest.approx(expected, rel=1e-9)
