"""Every shortcut of the engine, held to the plain path: clone, fit and predict for each candidate on each fold."""

import itertools
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn import ensemble, linear_model, metrics, neighbors
from sklearn.base import clone, is_classifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBRegressor

import mlrun
from mlrun.pipeline.recipe import Recipe
from tests.engine.simulation import Simulation
from tests.samples import reference_uses_c

FOLDS = 3
CASES = {
    "lightgbm": (LGBMClassifier(verbose=-1, n_jobs=1), {"n_estimators": [5, 20, 10], "num_leaves": [4, 9]}, 1e-9),
    "xgboost": (XGBRegressor(n_jobs=1), {"n_estimators": [5, 20, 10], "max_depth": [2, 3]}, 1e-6),
    "catboost": (
        CatBoostClassifier(verbose=False, allow_writing_files=False, thread_count=1),
        {"iterations": [5, 20, 10], "learning_rate": [0.1, 0.3]},
        1e-9,
    ),
    "random_forest": (
        ensemble.RandomForestClassifier(),
        {"n_estimators": [3, 12, 6], "min_samples_leaf": [2, 4]},
        1e-6,
    ),
    "hist_gradient_boosting": (
        ensemble.HistGradientBoostingRegressor(),
        {"max_iter": [3, 12], "max_depth": [2, 4]},
        1e-9,
    ),
    "knn": (
        neighbors.KNeighborsRegressor(),
        {"n_neighbors": [1, 7, 4], "weights": ["uniform", "distance"], "p": [1, 2]},
        1e-9,
    ),
    "ridge": (linear_model.Ridge(), {"alpha": [0.1, 100, 10], "fit_intercept": [True, False]}, 1e-9),
    "lasso": (linear_model.Lasso(), {"alpha": [0.001, 0.3, 0.03], "fit_intercept": [True, False]}, 2e-3),
    "logistic": (linear_model.LogisticRegression(), {"C": [0.01, 10, 0.3], "fit_intercept": [True, False]}, 2e-3),
}


def table(classes):
    random = np.random.default_rng(0)
    features = random.normal(size=(240, 4))
    signal = features[:, 0] + features[:, 1] * features[:, 2] + random.normal(size=240) + 0.3
    frame = pd.DataFrame(features, columns=list("abcd"))
    return frame.assign(y=(signal > 0).astype(int) if classes else signal, fold=np.arange(240) % FOLDS)


def plain_scores(estimator, params, frame, classes):
    for fold in range(FOLDS):
        train, valid = frame[frame.fold != fold], frame[frame.fold == fold]
        model = make_pipeline(StandardScaler(), clone(estimator).set_params(**params)).fit(train[list("abcd")], train.y)
        if classes:
            yield metrics.log_loss(valid.y, model.predict_proba(valid[list("abcd")]))
        else:
            yield metrics.root_mean_squared_error(valid.y, model.predict(valid[list("abcd")]))


def tune(tmp_path, frame, model, metric, **settings):
    config = {
        "data": {"target": "y"},
        "split": {"test_size": 0},
        "cv": {"fold_column": "fold"},
        "preprocessing": {"scale": "standard"},
        "model": model,
        "search": {"strategy": "grid"},
        "metrics": [metric],
    }
    return mlrun.tune(config | settings, data=frame, out=tmp_path / "run")


def count_shared_fits(result):
    """Count the fits in a search's journal that answered for several candidates."""
    with closing(sqlite3.connect(Path(result.run, "search.sqlite"))) as journal:
        facts = [json.loads(value) for (value,) in journal.execute("SELECT value FROM facts")]
    return sum(len(fact["values"]) > 1 for fact in facts if isinstance(fact, dict))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", CASES)
@reference_uses_c
def test_sub_models_share_one_fit_and_have_the_scores_of_plain_fits(name, tmp_path, monkeypatch):
    estimator, space, tolerance = CASES[name]
    classes = name == "catboost" or is_classifier(estimator)
    frame, prepared, prepare = table(classes), [], Recipe.fit
    monkeypatch.setattr(Recipe, "fit", lambda self, *rest: prepared.append(self) or prepare(self, *rest))
    model = {"name": name, "defaults": "library", "space": space}
    result = tune(tmp_path, frame, model, "log_loss" if classes else "rmse")

    points = [dict(zip(space, values, strict=True)) for values in itertools.product(*space.values())]
    assert [candidate.searched for candidate in result.candidates] == points
    for candidate in result.candidates:
        expected = list(plain_scores(estimator, candidate.params, frame, classes))
        assert candidate.cv[result.metric].folds == pytest.approx(expected, rel=tolerance)
    assert count_shared_fits(result) == 2 * FOLDS
    assert len(prepared) == FOLDS + 1


def test_chosen_rounds_are_one_count_for_all_folds(tmp_path):
    frame = table(classes=True)
    result = tune(tmp_path, frame, {"name": "lightgbm", "space": {"num_leaves": [4]}}, "log_loss")
    assert isinstance(result.best.params["n_estimators"], int)
    expected = list(plain_scores(CASES["lightgbm"][0], result.best.params, frame, classes=True))
    assert result.best.cv["log_loss"].folds == pytest.approx(expected, rel=1e-9)


def test_a_single_holdout_does_not_choose_the_rounds_that_it_scores():
    model = {"name": "lightgbm", "space": {"num_leaves": [4]}}
    simulation = Simulation(model, cv={"strategy": "holdout"})
    simulation.train()
    [stopped] = [task.split for task in simulation.tasks if task.stops_early]
    [scored] = [task.split for task in simulation.tasks if not task.stops_early and task.split.valid is not None]
    assert not set(scored.valid) & {*stopped.train, *stopped.valid}


def test_dart_takes_the_plain_path(tmp_path):
    frame = table(classes=True)
    model = {"name": "lightgbm", "params": {"boosting_type": "dart"}, "space": {"n_estimators": [10, 30]}}
    result = tune(tmp_path, frame, model, "log_loss")
    assert count_shared_fits(result) == 0
    for candidate in result.candidates:
        expected = list(plain_scores(CASES["lightgbm"][0], candidate.params, frame, classes=True))
        assert candidate.cv["log_loss"].folds == pytest.approx(expected, rel=1e-9)


def test_a_refused_value_fails_alone_and_has_no_score(tmp_path):
    result = tune(tmp_path, table(classes=False), {"name": "ridge", "space": {"alpha": [-1, 1, 10]}}, "rmse")
    [failed] = [candidate for candidate in result.candidates if candidate.status != "complete"]
    assert (failed.status, failed.params["alpha"], failed.cv) == ("failed", -1, {})
    assert "candidates-failed" in {finding.code for finding in result.findings}
