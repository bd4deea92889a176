"""Thresholds by share and by recall, `evaluate --threshold`, and the gains table."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import recall_score

import mlrun
from mlrun.config.threshold_settings import ThresholdTarget
from mlrun.core.errors import ConfigError, UsageError
from mlrun.core.predictions import Predictions
from mlrun.core.task import Task
from mlrun.metrics.tables import gains_bins
from mlrun.metrics.threshold_findings import flagged_share_findings
from mlrun.render.evaluation import evaluation_markdown
from tests.samples import codes, fit, noise, stored_predictions, table


def customers(rows, seed=0):
    frame = noise(rows, 3, seed)
    chance = 1 / (1 + np.exp(2 - 2 * frame.x0))
    return frame.assign(y=(np.random.default_rng(seed + 100).random(rows) < chance).astype(int))


def cut_for_top(scores, share):
    ordered = np.sort(scores)[::-1]
    count = round(share * len(ordered))
    return ordered[count - 1 : count + 1].mean()


@pytest.mark.parametrize("settings", [{}, {"preprocessing": {"balance": "weights"}}, {"calibrate": "sigmoid"}])
def test_the_saved_model_delivers_the_share_and_the_recall_on_new_rows(settings):
    frame, new = customers(10_000), customers(20_000, seed=1)
    top = fit(frame, model="logistic", threshold={"top": "5%"}, **settings)
    assert mlrun.load(top).predict(new).prediction.mean() == pytest.approx(0.05, abs=0.01)
    assert f"above {top.threshold:.4g}; out of fold, that flags 5.0%" in top.assumed["threshold"]
    assert top.test["selection_rate"].value == pytest.approx(stored_predictions(top, "test").prediction.mean())
    recall = fit(frame, model="logistic", threshold={"recall": 0.8}, **settings)
    assert recall_score(new.y, mlrun.load(recall).predict(new).prediction) == pytest.approx(0.8, abs=0.03)


def test_the_share_is_of_the_weight():
    frame = customers(1000).assign(w=lambda each: np.where(each.x0 > 1, 4, 1))
    result = fit(frame, model="logistic", threshold={"top": 0.1}, data={"weight": "w"})
    held_out = stored_predictions(result, "development")
    flagged = np.average(held_out.probability_1 > result.threshold, weights=frame.w[held_out.row])
    assert flagged == pytest.approx(0.1, abs=0.002)


def test_ties_that_allow_no_such_share_are_a_warning():
    stump = {"name": "decision_tree", "params": {"max_depth": 1}}
    assert "threshold-off-target" in codes(fit(customers(400), model=stump, threshold={"top": 0.01}))


@pytest.mark.parametrize("target", [{"recall": 0.99}, {"top": 0.015}])
def test_a_miss_of_one_row_is_no_warning(target):
    result = fit(customers(100), model="logistic", threshold=target, split={"test_size": 0})
    assert "threshold-off-target" not in codes(result)


def test_under_time_the_later_rows_choose_and_drift_is_a_warning():
    frame = customers(1000).assign(day=np.arange(1000))
    frame.loc[800:, "x0"] += 1.5
    result = fit(frame, model="logistic", threshold={"top": 0.05}, split={"time": "day"})
    held_out = stored_predictions(result, "development")
    later = held_out.probability_1[held_out.row >= held_out.row.median()]
    assert result.threshold == pytest.approx(cut_for_top(later, 0.05))
    assert any(each.code == "threshold-off-target" and "test rows" in each.message for each in result.findings)


def test_a_bare_percentage_stays_a_probability_and_names_both_spellings():
    result = fit(customers(200), model="logistic", threshold="5%")
    [warning] = [each.message for each in result.findings if each.code == "threshold-as-percentage"]
    assert result.threshold == 0.05 and "threshold: 0.05" in warning and "{top: 5%}" in warning
    assert "threshold-as-percentage" in codes(mlrun.evaluate(result, threshold="5%"))
    assert "threshold-as-percentage" not in codes(mlrun.evaluate(result, threshold=0.05))


@pytest.mark.parametrize("kind", ["multiclass", "regression"])
def test_a_threshold_needs_two_classes(kind):
    with pytest.raises(ConfigError, match=f"two classes, and this is {kind}"):
        fit(table(kind), model="baseline", threshold={"top": 0.05})
    with pytest.raises(ConfigError, match=f"two classes, and this is {kind}"):
        mlrun.evaluate(fit(table(kind), model="baseline"), threshold=0.5)


def test_selection_rate_chooses_nothing():
    frame = customers(200)
    assert fit(frame, model="logistic", metrics=["selection_rate", "brier"]).metric == "brier"
    result = fit(frame, model="logistic", metrics=["selection_rate"])
    assert result.metric == "roc" and "selection_rate" in result.test
    other = fit(frame, model="logistic", threshold=0.02)
    assert mlrun.compare(result, other).comparisons[0].verdict == "different"
    with pytest.raises(ConfigError, match="cannot be optimised"):
        fit(frame, model="logistic", threshold="selection_rate")
    with pytest.raises(ConfigError, match="cannot drop"):
        fit(frame, model="logistic", gates={"selection_rate": {"max_drop": 0.1}})


@pytest.mark.parametrize("threshold", [0, 0.3, "f1", "cost", "top=10%", "{recall: 0.8}", {"precision": 0.7}])
def test_evaluate_gives_what_its_command_then_gives_and_changes_nothing(threshold):
    result = fit(customers(500), model="logistic")
    before = {path: path.read_bytes() for path in Path(result.run).iterdir()}
    tried = mlrun.evaluate(result, threshold=threshold, overrides=["costs={fp: 1, fn: 5}"])
    assert before == {path: path.read_bytes() for path in Path(result.run).iterdir()}
    _, _, config, *flags = shlex.split(tried.threshold_trial.command)
    kept = mlrun.fit(config, overrides=flags[1::2])
    assert (tried.threshold, tried.confusion) == (kept.threshold, kept.confusion)
    assert tried.threshold_trial.saved == 0.5 and tried.threshold_trial.command in evaluation_markdown(tried)


def test_new_rows_slices_gates_and_a_baseline_are_scored_at_the_out_of_fold_threshold():
    frame, new = customers(500), customers(600, seed=1).assign(side=["a", "b"] * 300)
    result = fit(frame, model="logistic", gates={"selection_rate": {"min": 0.3}})
    # Its positive class is the other one.
    baseline = fit(frame, model="lda", data={"positive": "0"})
    tried = mlrun.evaluate(result, threshold="top=40%", data=new, by="side", baseline=baseline)

    def flagged(run):
        cut = cut_for_top(stored_predictions(run, "development").probability_1, 0.4)
        return mlrun.load(run).predict(new).probability_1 > cut

    assert tried.metrics["selection_rate"].value == pytest.approx(flagged(result).mean())
    assert tried.baseline.metrics["recall"].value == pytest.approx(recall_score(new.y, flagged(baseline)))
    by_side = [each.metrics["selection_rate"].value for each in tried.slices]
    assert by_side == pytest.approx(list(flagged(result).groupby(new.side).mean()))
    assert tried.gates[0].passed and not result.gates[0].passed


def test_without_a_test_set_no_fold_chooses_its_own_threshold():
    result = fit(customers(500), model="logistic", split={"test_size": 0}, gates={"recall": {"min": 0.1}})
    held_out = stored_predictions(result, "development")
    cuts = {fold: cut_for_top(held_out.probability_1[held_out.fold != fold], 0.1) for fold in held_out.fold.unique()}
    expected = recall_score(held_out.actual, held_out.probability_1 > held_out.fold.map(cuts))
    tried = mlrun.evaluate(result, threshold={"top": 0.1})
    assert tried.metrics["recall"].value == tried.gates[0].value == pytest.approx(expected)
    assert tried.threshold_trial.is_cross_fitted


@pytest.mark.parametrize("cv", [{"strategy": "holdout"}, {"strategy": "shuffle"}, {"repeats": 2}])
@pytest.mark.parametrize("split", [{}, {"group": "g"}])
def test_any_folds_can_be_cross_fitted(cv, split):
    frame = customers(1000).assign(g=np.arange(1000) // 5)
    result = fit(frame, model="logistic", split={"test_size": 0, **split}, cv=cv)
    assert mlrun.evaluate(result, threshold="top=20%").metrics["selection_rate"].value == pytest.approx(0.2, abs=0.03)


def test_without_folds_only_a_probability_can_be_tried():
    result = fit(customers(200), model="logistic", cv={"strategy": "none"})
    assert mlrun.evaluate(result, threshold=0).metrics["recall"].value == 1
    with pytest.raises(UsageError, match="no out-of-fold"):
        mlrun.evaluate(result, threshold="f1")


def test_gains_equal_pandas():
    result = fit(customers(1000), model="logistic")
    tested = stored_predictions(result, "test")
    tenths = tested.groupby(pd.qcut(-tested.probability_1, 10, labels=False)).actual
    evaluation = mlrun.evaluate(result, metrics="gains")
    gains = pd.DataFrame([dict(each) for each in evaluation.gains])
    expected = [tenths.size(), tenths.sum(), tenths.mean(), tenths.mean() / tested.actual.mean()]
    expected.append(tenths.sum().cumsum() / tested.actual.sum())
    np.testing.assert_allclose(gains[["rows", "positives", "rate", "lift", "captured"]].T, expected, atol=1e-9)
    assert f"| 10% | 20 | {tenths.sum()[0]} |" in evaluation_markdown(evaluation)
    assert '<table id="gains">' in Path(mlrun.report(result).output).read_text()


def test_gains_share_out_ties_and_count_weights():
    rows = Predictions(Task("classification", ("a", "b")), np.array([1, 0]), np.full((2, 2), 0.5), np.array([5.0, 15]))
    np.testing.assert_allclose(
        [(each.rows, each.positives, each.lift) for each in gains_bins(rows)], [(2, 0.5, 1)] * 10
    )


def test_chance_seldom_puts_a_threshold_off_target():
    random = np.random.default_rng(0)
    # The cut is the 95th percentile of 4,000 scores, and is applied to 1,000 others.
    true_shares = 1 - np.quantile(random.random((500, 4000)), 0.95, axis=1)
    goal = ThresholdTarget(top=0.05)
    warned = [bool(flagged_share_findings(count, 1000, goal)) for count in random.binomial(1000, true_shares)]
    assert np.mean(warned) < 0.01
    assert flagged_share_findings(100, 1000, goal)
