"""`predict --reasons`: the parts add up, name the user's columns, and agree with independent Shapley values."""

from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mlrun
from mlrun.core.errors import UsageError
from mlrun.data.dataset.new_rows import read_new_rows

FIXTURES = Path(__file__).parents[1] / "store" / "fixtures"
BOOSTER = {"name": "lightgbm", "params": {"n_estimators": 20}}
VOTE = {"name": "voting", "members": ["ridge", BOOSTER]}
NUMBERS = ["strong", "weak", "noise"]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(kind="regression", rows=300):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(rows, 3)), columns=NUMBERS)
    frame["colour"] = random.choice(["red", "green", "blue"], rows)
    signal = 4 * frame.strong + frame.weak * (1 + frame.strong) + (frame.colour == "red") + random.normal(size=rows)
    targets = {
        "regression": signal + 30,
        "binary": np.where(signal > 0, "yes", "no"),
        "multiclass": np.array(["low", "mid", "top"])[np.digitize(signal, [-2, 2])],
    }
    return frame.assign(y=targets[kind])


def fit(frame, model, **config):
    settings = {"data": {"target": "y"}, "model": model, "cv": {"folds": 2}, "split": {"test_size": 0}, **config}
    return mlrun.fit(settings, data=frame, jobs=1)


def by_column(found):
    """Each row's contributions under the names of their columns."""
    names, sizes = found.filter(regex="^reason_"), found.filter(regex="^contribution_")
    return pd.DataFrame([dict(zip(*pair, strict=True)) for pair in zip(names.values, sizes.values, strict=True)])


def total(found):
    return found.filter(like="contribution").sum(axis=1) + found.base_value


@pytest.mark.parametrize(
    ("kind", "model", "config"),
    [
        ("regression", BOOSTER, {"preprocessing": {"target_transform": "log"}}),
        ("regression", "poisson", {}),
        ("regression", "ridge", {"preprocessing": {"reduce": {"name": "pca", "n_components": 4}}}),
        ("regression", VOTE, {}),
        ("binary", {"name": "xgboost", "params": {"n_estimators": 20}}, {"calibrate": "sigmoid"}),
        ("binary", "knn", {}),
        ("multiclass", {"name": "catboost", "params": {"iterations": 30}}, {}),
        ("multiclass", "logistic", {"calibrate": "isotonic"}),
        ("multiclass", {"name": "auto", "members": ["logistic", BOOSTER, "knn"]}, {}),
    ],
)
def test_reasons_add_up_and_do_not_depend_on_other_rows(kind, model, config):
    frame = table(kind)
    result = fit(frame, model, **config)
    found = mlrun.load(result).predict(frame, reasons=2)
    printed = found.prediction
    if kind != "regression":
        labels = found.prediction if kind == "multiclass" else ["yes"] * len(frame)
        printed = [found.loc[row, f"probability_{label}"] for row, label in enumerate(labels)]
    assert total(found).tolist() == pytest.approx(list(printed), abs=1e-9)
    assert (found.contribution_1.abs() >= found.contribution_2.abs()).all()
    assert set(found.reason_2.dropna()) <= set(frame.columns)
    assert (found.reason_1[frame.strong.abs() > 1] == "strong").mean() > 0.9
    pd.testing.assert_frame_equal(mlrun.load(result).predict(frame[7:8], reasons=2), found[7:8], atol=1e-6)


def test_a_linear_models_reasons_are_its_weights_times_the_distances_from_the_means():
    frame = table().drop(columns="colour")
    centred = frame[NUMBERS] - frame[NUMBERS].mean()
    weights = np.linalg.lstsq(centred, frame.y - frame.y.mean(), rcond=None)[0]
    found = mlrun.load(fit(frame, "linear")).predict(frame, reasons=99)
    np.testing.assert_allclose(by_column(found)[NUMBERS], centred * weights, atol=1e-6)


def test_a_boosters_reasons_are_the_librarys_values_in_proportion():
    frame = table("binary").drop(columns="colour")
    model = mlrun.load(fit(frame, BOOSTER))
    native = model.explainer.method(1).pipeline.models[0].native.predict(frame[NUMBERS].values, pred_contrib=True)
    found = by_column(model.predict(frame, reasons=3))[NUMBERS].values
    np.testing.assert_allclose(
        *(each / np.abs(each).sum(axis=1, keepdims=True) for each in (found, native[:, :-1])), atol=0.01
    )
    assert model.background is None


def test_approximate_reasons_and_explain_are_near_the_definition_of_shapley_values():
    frame = table().drop(columns="colour")
    result = fit(frame, VOTE)
    model = mlrun.load(result)
    background = pd.DataFrame(model.background.values, columns=NUMBERS)
    expected = pd.DataFrame(0.0, range(5), NUMBERS)
    for row in expected.index:
        for order in permutations(NUMBERS):
            steps = pd.concat([background.assign(**frame.loc[row, list(order[:count])]) for count in range(4)])
            rows = read_new_rows(steps, model.schema, model.task, labelled=False).rows
            expected.loc[row, list(order)] += np.diff(model.output(rows).reshape(4, -1).mean(axis=1)) / 6
    found = by_column(model.predict(frame[:5], reasons=3))
    assert (found - expected).abs().sum().sum() < 0.1 * expected.abs().sum().sum()
    explained = mlrun.explain(result, row=0, data=frame).row
    assert {each.feature: each.shap for each in explained.contributions} == pytest.approx(
        dict(expected.loc[0]), abs=0.02
    )


@pytest.mark.parametrize("near_misses", [0, 80])
def test_columns_that_matter_only_together_and_rarely_share_the_credit(near_misses):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 25))).add_prefix("x")
    three = ["x22", "x23", "x24"]
    # The first rows differ only in which of the three are high, so the tree needs them all.
    frame[:12] = 0.0
    frame.loc[:11, three] = np.tile([[9, 9, 9], [9, 9, 0], [9, 0, 9], [0, 9, 9]], (3, 1))
    # With these among the stored rows, one of the three is seen to matter by itself.
    frame.loc[12 : 11 + near_misses, three] = [0, 9, 9]
    frame["y"] = np.where((frame[three] == 9).all(axis=1), "yes", "no")
    tree = {"name": "decision_tree", "params": {"min_samples_leaf": 1}}
    found = mlrun.load(fit(frame, tree, cv={"strategy": "none"})).predict(frame[:1], reasons=4)
    assert by_column(found).loc[0, three].tolist() == pytest.approx([1 / 3] * 3, abs=0.1)
    assert found.reason_4[0] is None


def wide_table(signal_columns, columns=260):
    random = np.random.default_rng(0)
    values = random.normal(size=(60, columns))
    is_positive = np.arange(60) % 3 == 0
    values[is_positive, :signal_columns] += 4
    return pd.DataFrame(values).add_prefix("x").assign(y=np.where(is_positive, "yes", "no"))


def test_a_wide_models_reasons_name_the_columns_that_matter_with_a_warning():
    frame = wide_table(signal_columns=3)
    result = fit(frame, {"name": "voting", "members": ["logistic", "naive_bayes"]})
    summary = mlrun.predict(result, data=frame, output="scores.csv", reasons=1, jobs=1)
    assert "rough-reasons" in {finding.code for finding in summary.findings}
    found = pd.read_csv("scores.csv")
    assert set(found.reason_1) <= {"x0", "x1", "x2"}
    assert ((found.contribution_1 > 0) == (frame.y == "yes")).all()


def test_a_row_that_no_single_column_moves_is_sampled():
    frame = wide_table(signal_columns=10, columns=20)
    found = mlrun.load(fit(frame, "knn")).predict(frame[:1], reasons=20)
    sizes = by_column(found).loc[0, frame.columns[:20]]
    assert sizes[:10].min() > 0.02
    assert sizes[:10].sum() > 5 * sizes[10:].abs().sum()
    assert total(found)[0] == pytest.approx(found.probability_yes[0])


def test_a_wide_model_that_no_single_column_moves_is_refused():
    frame = wide_table(signal_columns=260)
    with pytest.raises(UsageError, match="None of this model's 260 columns"):
        mlrun.predict(fit(frame, "knn"), data=frame, output="scores.csv", reasons=1, jobs=1)
    assert not Path("scores.csv").exists()


@pytest.mark.parametrize("model", ["ridge", VOTE])
def test_the_base_value_is_the_weighted_mean(model):
    frame = table()
    frame["w"] = np.where(frame.strong > 0, 9, frame.index % 2)
    found = mlrun.load(fit(frame, model, data={"target": "y", "weight": "w"})).predict(frame, reasons=1)
    assert found.base_value[0] == pytest.approx(np.average(found.prediction, weights=frame.w), abs=0.15)


def test_a_column_that_moved_nothing_is_not_named():
    frame = table()
    mlrun.predict(fit(frame, "baseline"), data=frame, output="scores.csv", reasons=1, jobs=1)
    found = pd.read_csv("scores.csv")
    assert found.reason_1.isna().all()
    assert (found.contribution_1 == 0).all()


@pytest.mark.parametrize("model", ["ridge", VOTE])
def test_text_dates_and_values_unlike_any_in_training_get_their_credit(model):
    frame = table()
    is_angry = frame.index % 2 == 0
    notes = [f"call {row} was about a {'bad' if angry else 'fine'} bill today" for row, angry in enumerate(is_angry)]
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.random.default_rng(1).integers(999, size=300), "D")
    frame = frame.assign(note=notes, day=days, y=frame.y + 60 * is_angry)
    result = fit(frame, model, split={"strategy": "random"}, data={"target": "y", "types": {"note": "text"}})
    new = frame[:3].assign(strong=[0, 200, np.nan], colour="pink", note=["a bad bill today", "", "a fine bill today"])
    found = mlrun.load(result).predict(new, reasons=1)
    assert found.reason_1.tolist() == ["note", "strong", "note"]
    assert total(found).tolist() == pytest.approx(found.prediction.tolist())


def test_a_file_with_reasons_says_that_they_are_approximate_and_can_be_replaced():
    frame = table()
    result = fit(frame, VOTE)
    summary = mlrun.predict(result, data=frame, output="scores.csv", reasons=1, jobs=1)
    assert "approximate-reasons" in {finding.code for finding in summary.findings}
    pd.testing.assert_frame_equal(pd.read_csv("scores.csv"), mlrun.load(result).predict(frame, reasons=1))
    mlrun.predict(result, data=frame, output="scores.csv")
    assert list(pd.read_csv("scores.csv")) == ["prediction"]


def test_runs_of_an_earlier_format_get_reasons_with_a_warning():
    folder = FIXTURES / "format-2"
    summary = mlrun.predict(folder / "mean_factors", data=folder / "visits.csv", output="scores.csv", reasons=1)
    assert "few-background-rows" in {finding.code for finding in summary.findings}
    found = pd.read_csv("scores.csv")
    assert total(found).tolist() == pytest.approx(found.prediction.tolist())


def test_bad_requests_are_refused():
    frame = table()[NUMBERS]
    model = mlrun.load(mlrun.fit({"task": "clustering", "model": "kmeans"}, data=frame, jobs=1))
    with pytest.raises(UsageError, match="clustering"):
        model.predict(frame, reasons=3)
    with pytest.raises(UsageError, match="from 1"):
        model.predict(frame, reasons=0)
