"""Targets that are pure noise must score at chance, however the procedure tries to fit them."""

import numpy as np
import pandas as pd
import pytest

import mlrun
from tests.samples import codes, config_for, fit, noise, quick, saved, stored_predictions, tune

FOREST = {"name": "extra_trees", "params": {"n_estimators": 15, "min_samples_leaf": 1}}


def assert_at_chance(result, margin=0.13):
    assert result.best.cv["roc"].mean == pytest.approx(0.5, abs=margin)
    assert result.test["roc"].value == pytest.approx(0.5, abs=margin)


def patients(count=150, visits=4):
    one_each = noise(count).assign(patient=np.arange(count))
    frame = one_each.loc[one_each.index.repeat(visits)].reset_index(drop=True)
    return frame.assign(x0=frame.x0 + np.random.default_rng(1).normal(size=len(frame)) / 100)


def test_selection_among_many_features():
    steps = {"select": {"name": "anova", "k": 20}}
    result = fit(noise(300, 2000), model="logistic", preprocessing=steps, split={"test_size": 0.4})
    assert_at_chance(result)
    assert "no-better-than-baseline" in codes(result)


def test_target_encoding_of_many_levels():
    frame = noise(1500, 1).assign(level=[f"v{code}" for code in np.random.default_rng(1).integers(500, size=1500)])
    result = fit(frame, data={"types": {"level": "categorical"}}, model=FOREST, preprocessing={"encode": "target"})
    assert_at_chance(result, 0.08)


@pytest.mark.parametrize("balance", ["smote", "oversample"])
def test_resampling(balance):
    assert_at_chance(fit(noise(1000, positives=0.2), model=FOREST, preprocessing={"balance": balance}))


@pytest.mark.parametrize("cv", [{"folds": 3}, {"strategy": "shuffle", "folds": 3}, {"folds": 3, "nested": 2}])
def test_every_row_twice(cv):
    result = fit(pd.concat([noise()] * 2), model=FOREST, cv=cv)
    assert_at_chance(result)
    assert result.nested is None or result.nested["roc"].mean < 0.6


@pytest.mark.parametrize(
    "model", [FOREST, "lightgbm", {"name": "stacking", "members": [FOREST, "knn"], "final": "knn"}], ids=str
)
def test_patients_who_share_a_label(model):
    frame = patients()
    result = fit(frame, model=model, split={"group": "patient", "test_size": 0.4}, calibrate="isotonic")
    assert_at_chance(result, 0.17)
    held_out = pd.read_csv(f"{result.run}/predictions.csv").fillna({"fold": -1})
    assert held_out.groupby(frame.patient[held_out.row].to_numpy()).fold.nunique().max() == 1


def test_nested_folds_keep_given_folds_whole():
    frame = patients().assign(part=lambda rows: rows.patient % 6).drop(columns="patient")
    result = fit(frame, model=FOREST, cv={"fold_column": "part", "nested": 3}, split={"test_size": 0})
    assert len(result.nested["roc"].folds) == 3
    assert result.nested["roc"].mean < 0.65


def test_a_wide_search_is_optimistic_and_its_nested_score_is_not():
    model = {"name": "decision_tree", "space": {"max_features": [1], "random_state": list(range(25))}}
    result = tune(noise(150), model=model, search={"strategy": "grid"}, cv={"folds": 3, "nested": 3})
    assert result.optimistic
    assert result.nested["roc"].mean < result.best.cv["roc"].mean


def test_later_rows_change_no_earlier_score():
    frame = noise(300).assign(day=np.arange(300) // 3, level=np.tile(list("abcde"), 60))
    settings = {
        "model": {"name": "stacking", "members": ["logistic", quick("lightgbm")]},
        "preprocessing": {"encode": "target"},
        "split": {"time": "day", "test_size": 0},
        "calibrate": "sigmoid",
        "threshold": "f1",
    }
    before = stored_predictions(fit(frame, **settings), "development")
    frame.loc[before.row[before.fold == 2], "y"] ^= 1
    after = stored_predictions(fit(frame, data={"positive": "1"}, **settings), "development")
    columns = ["row", "prediction", "probability_1"]
    pd.testing.assert_frame_equal(before[columns], after[columns])


@pytest.mark.parametrize("refit", ["development", "all"])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_a_baseline_on_grown_data_is_not_scored_on_its_training_rows(refit, is_shuffled):
    grown = noise(1400)
    config = config_for(grown[:1000], model=FOREST, refit=refit, gates={"roc": {"max_drop": 0.25}})
    old = mlrun.fit(config, jobs=1)
    (grown.sample(frac=1, random_state=0) if is_shuffled else grown).to_csv(config["data"]["path"], index=False)
    new = mlrun.fit(config, jobs=1)
    for data in [None] if refit == "all" else [None, saved(grown)]:
        evaluation = mlrun.evaluate(new.run, baseline=old.run, data=data)
        assert evaluation.metrics["roc"].value == pytest.approx(0.5, abs=0.17)
        assert evaluation.baseline.metrics["roc"].value == pytest.approx(0.5, abs=0.17)
        assert [gate.passed for gate in evaluation.gates] == [True]
    assert mlrun.evaluate(old.run, data=saved(grown)).training_rows == (1000 if refit == "all" else 800)
