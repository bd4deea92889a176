"""Scores by slice against pandas, scikit-learn and fairlearn, from every place that a column can come from."""

import shutil
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fairness
from sklearn import metrics

import mlrun
from mlrun.core.errors import ConfigError, DataError, UsageError
from mlrun.core.slice_column import SliceColumn
from mlrun.evaluation.slicing import slice_rows
from mlrun.render.console import render_text
from mlrun.render.evaluation import evaluation_markdown, show_evaluation

MARKUP = "<b>[red]a|b*\x1b[31m"
UNUSED = ["region", "sex", "age", "joined", "customer", "zip", "note"]


def customers(count, seed=0):
    """The feature says much less about the target in the west."""
    rng = np.random.default_rng(seed)
    region = rng.choice(["east", "north", "west", None], count, p=[0.3, 0.3, 0.3, 0.1])
    churned = rng.integers(0, 2, count)
    return pd.DataFrame(
        {
            "x": rng.normal(size=count) + (churned - 0.5) * np.where(region == "west", 0.3, 2.5),
            "region": region,
            "sex": rng.choice(["f", "m"], count),
            "age": rng.integers(18, 90, count),
            "joined": pd.Timestamp("2025-11-01") + pd.to_timedelta(rng.integers(0, 120, count), "D"),
            "customer": [f"c{seed}-{number}" for number in range(count)],
            "zip": rng.integers(100, 120, count),
            "note": np.where(np.arange(count) % 100, "plain", MARKUP),
            "weight": rng.uniform(0.5, 2, count),
            "churned": churned,
        }
    )


def config(data=None, **sections):
    settings = {"target": "churned", "drop": UNUSED, "weight": "weight", "types": {"zip": "categorical"}}
    split = {"strategy": "stratified", "test_size": 0.5}
    return {"data": settings | (data or {}), "model": "logistic", "split": split, "cv": {"folds": 2}} | sections


@pytest.fixture(scope="module")
def frame():
    return customers(2000)


@pytest.fixture(scope="module")
def run(frame, tmp_path_factory):
    folder = tmp_path_factory.mktemp("slices")
    frame.to_csv(folder / "data.csv", index=False)
    gates = {"roc": {"min": 0.7, "by": "region"}, "recall": {"max_gap": 0.1, "by": "Sex"}}
    return mlrun.fit(config({"path": folder / "data.csv"}, gates=gates), out=folder / "run")


def scored(run, frame, part="test"):
    predictions = pd.read_csv(Path(run.run) / "predictions.csv").query("part == @part")
    return predictions.join(frame, on="row")


def roc(rows):
    return metrics.roc_auc_score(rows.churned, rows.probability_1, sample_weight=rows.weight)


def assert_equal_to_groupby(slices, rows, keys):
    groups = [group for _, group in rows.groupby(keys, dropna=False, observed=True)]
    assert [each.rows for each in slices] == [len(group) for group in groups]
    assert [each.metrics["roc"].value for each in slices] == pytest.approx([roc(group) for group in groups])


def of_column(evaluation, column):
    return [each for each in evaluation.slices if each.column == column]


def test_values_fifths_months_and_folds_equal_pandas(run, frame):
    evaluation = mlrun.evaluate(run, by="region,age, joined,zip,fold")
    rows = scored(run, frame)
    keys = {"region": "region", "age": pd.qcut(rows.age, 5), "joined": rows.joined.dt.to_period("M"), "zip": "zip"}
    for column, key in keys.items():
        assert_equal_to_groupby(of_column(evaluation, column), rows, key)
    assert_equal_to_groupby(of_column(evaluation, "fold"), scored(run, frame, "development"), "fold")
    assert [each.value for each in of_column(evaluation, "region")] == ["east", "north", "west", None]
    assert [each.value for each in of_column(evaluation, "joined")] == ["2025-11", "2025-12", "2026-01", "2026-02"]
    assert all(each.metrics["roc"].low < each.score("roc") < each.metrics["roc"].high for each in evaluation.slices)
    assert not of_column(evaluation, "sex") and evaluation.gates == run.gates
    assert "folds-sliced" in [finding.code for finding in evaluation.findings]


def test_gaps_equal_fairlearn(run, frame):
    rows = scored(run, frame)
    arguments = {"sensitive_features": rows.region.fillna("none"), "sample_weight": rows.weight}
    evaluation = mlrun.evaluate(run, metrics="recall,selection_rate")
    gaps = {gap.metric: gap for gap in evaluation.gaps if gap.column == "region"}
    truth = (rows.churned, rows.prediction)
    assert gaps["recall"].gap == pytest.approx(fairness.equal_opportunity_difference(*truth, **arguments))
    assert gaps["selection_rate"].gap == pytest.approx(fairness.demographic_parity_difference(*truth, **arguments))
    assert gaps["recall"].worst == "west"
    rates = {each.value: each.score("selection_rate") for each in of_column(evaluation, "region")}
    assert rates[gaps["selection_rate"].worst] == min(rates.values())


def test_tables_alone_cannot_be_sliced(frame):
    with pytest.raises(UsageError, match="Only scores"):
        mlrun.evaluate(mlrun.fit(config(), data=frame), metrics="gains", by="fold")


def test_gates_need_no_data_and_agree_with_fit(frame):
    frame.to_csv("data.csv", index=False)
    gates = {"roc": {"min": 0.7, "by": ["region", "joined"]}, "log_loss": {"max": 0.7, "max_gap": 0.2, "by": "sex"}}
    result = mlrun.fit(config({"path": "data.csv"}, gates=gates), out="run")
    shutil.move("data.csv", "moved.txt")
    by_region, by_sex = result.gates
    assert by_region.value > 0.7 and by_region.checked and not by_region.passed
    assert [each.value for each in by_region.slices if each.verdict != "passed"] == ["west"]
    assert by_sex.passed
    assert mlrun.evaluate("run").gates == result.gates
    with pytest.raises(DataError, match=r"cannot be found.*'age'"):
        mlrun.evaluate("run", by="age")
    frame.assign(age=frame.age[::-1].to_numpy()).to_csv("data.csv", index=False)
    with pytest.raises(DataError, match="is not the data"):
        mlrun.evaluate("run", by="age")


def test_a_test_file_and_new_data_are_sliced_by_their_own_columns(frame):
    later = customers(900, seed=1)
    frame.to_csv("data.csv", index=False)
    later.to_csv("later.csv", index=False)
    data = {"path": "data.csv", "test_path": "later.csv"}
    result = mlrun.fit(config(data, split={}, gates={"roc": {"min": 0.5, "by": "sex"}}), out="run")
    rows = scored(result, later)
    for source in (None, "later.csv"):
        evaluation = mlrun.evaluate("run", by="zip,sex", data=source)
        assert_equal_to_groupby(of_column(evaluation, "zip"), rows, "zip")
        assert_equal_to_groupby(of_column(evaluation, "sex"), rows, "sex")
        assert evaluation.gates[0].passed
    with pytest.raises(ConfigError, match=r"gates\.roc\.by: There is no column 'sex'"):
        mlrun.evaluate("run", data=later.drop(columns="sex"))


def test_gates_on_slices_never_read_training_rows(run, frame):
    evaluation = mlrun.evaluate(run, data=frame, all_rows=True)
    assert sum(each.rows for each in of_column(evaluation, "region")) == len(frame)
    scores = [each.score for each in evaluation.gates[0].slices]
    assert scores == pytest.approx([each.score for each in run.gates[0].slices])


def test_a_dataframe_without_test_rows_is_sliced_out_of_fold(frame):
    sections = {"split": {"strategy": "stratified", "test_size": 0}, "cv": {"folds": 2, "repeats": 2}}
    result = mlrun.fit(config(gates={"roc": {"min": 0.7, "by": "region"}}, **sections), data=frame, out="run")
    rows = scored(result, frame, "development")
    evaluation = mlrun.evaluate("run", by=["zip", "region", "fold"], data=frame)
    for column in ("zip", "region"):
        assert_equal_to_groupby(of_column(evaluation, column), rows.query("repeat == 0"), column)
    assert_equal_to_groupby(of_column(evaluation, "fold"), rows, ["repeat", "fold"])
    assert evaluation.gates == result.gates


def test_a_slice_of_one_class_has_no_score_and_its_gate_has_not_passed(run):
    [gate] = mlrun.evaluate(run, overrides=["gates.roc.by=churned", "gates.recall=null"]).gates
    assert [(each.score, each.verdict) for each in gate.slices] == [(None, "undefined")] * 2
    assert not gate.passed and not gate.checked


@pytest.mark.parametrize(
    ("gate", "sections", "message"),
    [
        ({"min": 0.5, "by": "regoin"}, {}, "gates.roc.by: .*Did you mean 'region'"),
        ({"min": 0.5, "by": "customer"}, {}, "1,000 slices, and at most 500"),
        ({"min": 0.5, "by": "fold"}, {"cv": {"strategy": "none"}}, "no folds"),
        ({"max_gap": 0.5}, {}, "Add by"),
        ({"min": 0.5, "min_rows": 50}, {}, "Add by"),
        ({"by": "sex"}, {}, "no bound"),
    ],
)
def test_bad_gates_stop_before_any_fit(frame, gate, sections, message):
    with pytest.raises((ConfigError, DataError), match=message):
        mlrun.check(config(gates={"roc": gate}, **sections), data=frame)


def test_values_stay_text_in_every_view(run):
    evaluation = mlrun.evaluate(run, overrides=["gates.roc.by=note"])
    terminal = render_text(show_evaluation, evaluation, StringIO())
    assert "<b>[red]a|b*\\x1b[31m" in terminal and "\x1b" not in terminal
    assert "not judged, as too small" in terminal
    assert next(line for line in terminal.splitlines() if "(gap)" in line).endswith("small")
    assert r"| \<b\>\[red\]a\|b\*\\x1b\[31m |" in evaluation_markdown(evaluation)
    page = Path(mlrun.report(run, by="note", output="report.html").output).read_text()
    assert "<td>&lt;b&gt;[red]a|b*\\x1b[31m</td>" in page and "<b>" not in page
    assert "Scores by note" in page
    assert "Scores by region" in Path(mlrun.report(run, output="report.html").output).read_text()


@pytest.mark.parametrize(
    ("values", "sizes"),
    [
        ([2, 1, 1.5, np.nan, 2], {"1": 1, "1.5": 1, "2": 2, None: 1}),
        ([0] * 90 + list(range(1, 14)), {"0": 90, "1 to 13": 13}),
        ([99] * 90 + list(range(1, 14)), {"1 to 13": 13, "99": 90}),
        ([1.00000001, 1.00000002, 12345678, np.inf], {"1.00000001": 1, "1.00000002": 1, "12345678": 1, "inf": 1}),
        ([np.nan] * 3, {None: 3}),
    ],
)
def test_awkward_numbers_make_distinct_slices(values, sizes):
    slices = slice_rows("x", SliceColumn("numeric", np.array(values, float), np.empty(0, str)))
    assert {value: len(rows) for value, rows in slices.items()} == sizes


@pytest.mark.parametrize("version", ["format-1", "format-2"])
def test_runs_of_earlier_formats_are_sliced(version):
    shutil.copytree(Path(__file__).parents[1] / "store" / "fixtures" / version, version)
    evaluation = mlrun.evaluate(f"{version}/margins", by="size")
    predictions = pd.read_csv(f"{version}/margins/predictions.csv").query("part == 'test'")
    counts = pd.read_csv(f"{version}/data.csv")["size"][predictions.row].value_counts()
    assert {each.value: each.rows for each in evaluation.slices if each.value} == counts.to_dict()
