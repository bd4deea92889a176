"""Scores from a fit that is only close to the plain one: they are marked, never the winner's, and can be turned off."""

import itertools
from pathlib import Path

import pytest
from rich.console import Console
from sklearn import ensemble, neighbors, tree

import mlrun
from mlrun.engine import candidates
from mlrun.engine.cv.cross_validator import CrossValidator
from mlrun.render.leaderboard import show_leaderboard
from tests.engine.simulation import Simulation
from tests.engine.test_shortcuts import FOLDS, count_shared_fits, plain_scores, table, tune

CUTS = {"max_depth": [2, 4, None], "min_samples_split": [2, 40]}
FOREST = {"name": "random_forest", "params": {"max_features": 2}, "space": {"n_estimators": [3, 6], **CUTS}}


def assert_plain(candidate, estimator, frame):
    expected = list(plain_scores(estimator, candidate.params, frame, classes=False))
    assert candidate.cv["rmse"].folds == pytest.approx(expected, rel=1e-9)


def test_only_cut_candidates_are_marked_and_the_winner_has_the_scores_of_fit(tmp_path):
    frame = table(classes=False)
    result = tune(tmp_path, frame, FOREST, "rmse")
    assert count_shared_fits(result) == FOLDS
    assert not result.best.approximate
    for candidate in result.candidates:
        is_cut = candidate.params["max_depth"] is not None or candidate.params["min_samples_split"] > 2
        if not candidate.approximate:
            assert_plain(candidate, ensemble.RandomForestRegressor(), frame)
            assert candidate.cv["rmse"].mean >= result.best.cv["rmse"].mean
        assert is_cut or not candidate.approximate
    assert sum(candidate.approximate for candidate in result.candidates) in (9, 10)
    refitted = mlrun.fit(Path(result.run, "best.yaml"), data=frame, out=tmp_path / "again")
    assert refitted.best.cv == result.best.cv

    console = Console(record=True, width=200)
    show_leaderboard(console, result)
    rows = [line for line in console.export_text().splitlines() if "random_forest" in line]
    assert 0 < sum("~" in row for row in rows) < len(rows)


@pytest.mark.parametrize(
    ("model", "estimator", "shared_fits"),
    [
        (FOREST, ensemble.RandomForestRegressor(), 6 * FOLDS),
        ({"name": "decision_tree", "space": CUTS}, tree.DecisionTreeRegressor(), 0),
    ],
)
def test_exact_shares_only_the_fits_that_change_no_score(model, estimator, shared_fits, tmp_path):
    frame = table(classes=False)
    result = tune(tmp_path, frame, model, "rmse", search={"strategy": "grid", "exact": True})
    assert count_shared_fits(result) == shared_fits
    for candidate in result.candidates:
        assert not candidate.approximate
        assert_plain(candidate, estimator, frame)


def test_equal_values_of_different_parameters_are_different_fits(tmp_path):
    frame = table(classes=False)
    models = [
        {"name": "decision_tree", "defaults": "library", "space": {name: [2, 30]}}
        for name in ("max_depth", "min_samples_split")
    ]
    result = tune(tmp_path, frame, models, "rmse")
    means = [candidate.cv["rmse"].mean for candidate in result.candidates]
    assert means[0] != means[2] and means[1] != means[3]


@pytest.mark.parametrize("seed", range(4))
def test_no_exact_score_beats_the_winners(seed):
    params = {"max_features": 1, "n_estimators": 2, "random_state": seed}
    model = {"name": "random_forest", "params": params, "space": {"max_depth": [5, 6, 7, None]}}
    simulation = Simulation(model, search={"strategy": "grid"})
    winner = simulation.train().winner
    assert not winner.approximate
    assert winner.loss == min(trial.loss for trial in simulation.trials if not trial.approximate)


def test_a_time_limit_that_the_shared_fit_overruns_still_ends_with_a_result():
    def cost(task):
        return 100 if task.parameters else 1

    model = {"name": "decision_tree", "space": CUTS}
    simulation = Simulation(model, time_limit=20, cost=cost, search={"strategy": "grid"})
    winner = simulation.train().winner
    assert dict(winner.searched) == dict(zip(CUTS, next(itertools.product(*CUTS.values())), strict=True))


def test_a_group_whose_outputs_would_be_too_large_is_divided(tmp_path, monkeypatch):
    monkeypatch.setattr(candidates, "_MAX_OUTPUT_VALUES", 1)
    frame = table(classes=False)
    model = {"name": "knn", "space": {"n_neighbors": list(range(1, 11)), "weights": ["uniform", "distance"]}}
    result = tune(tmp_path, frame, model, "rmse")
    assert count_shared_fits(result) == 2 * FOLDS
    for candidate in result.candidates[14:18]:
        assert_plain(candidate, neighbors.KNeighborsRegressor(), frame)


@pytest.mark.parametrize("metric", ["roc", "accuracy"])
def test_no_candidate_is_calibrated_for_a_metric_that_calibration_leaves_alone(metric, tmp_path, monkeypatch):
    frame = table(classes=True)
    model = {"name": "ridge", "space": {"alpha": [0.1, 10, 1000]}}
    calibrated = tune(tmp_path / "both", frame, model, metric, metrics=[metric, "log_loss"])
    monkeypatch.delattr(CrossValidator, "_scores_from_all_folds")
    raw = tune(tmp_path, frame, model, metric)
    for own, other in zip(raw.candidates, calibrated.candidates, strict=True):
        assert own.cv[metric].folds == pytest.approx(other.cv[metric].folds, rel=1e-12)
