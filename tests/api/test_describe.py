import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.stats.outliers_influence import variance_inflation_factor

import mlrun
from mlrun.cli.app import run
from mlrun.core.errors import DataError

ROOT = Path(__file__).parents[2]


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(0, 10**6), st.integers(20, 80), st.sampled_from([0, 0.2]))
def test_statistics_and_correlations_equal_pandas(seed, rows, missing_share):
    random = np.random.default_rng(seed)
    values = random.standard_t(2, (rows, 3)).round(1) @ np.triu(np.ones((3, 3))) + [0, 1e6, -5]
    frame = pd.DataFrame(values, columns=list("abc")).mask(random.random((rows, 3)) < missing_share)
    described = mlrun.describe(frame)
    for column in described.columns:
        known = frame[column.name].dropna()
        facts = [column.mean, column.std, column.min, column.q1, column.median, column.q3, column.max]
        assert facts == pytest.approx(known.describe().tolist()[1:])
        assert (column.missing, column.distinct) == (rows - len(known), known.nunique())
        reach = 1.5 * (column.q3 - column.q1)
        assert column.outliers == (~known.between(column.q1 - reach, column.q3 + reach)).sum()
        assert column.histogram.counts == np.histogram(known, column.histogram.edges)[0].tolist()
    assert len(described.correlations) == 3
    for pair in described.correlations:
        assert pair.r == pytest.approx(frame[pair.first].corr(frame[pair.second]))


def test_inflation_equals_statsmodels_and_survives_aliased_columns():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 4)).cumsum(axis=1), columns=list("abcd"))
    design = frame.assign(one=1.0).to_numpy()
    expected = {name: variance_inflation_factor(design, at) for at, name in enumerate(frame)}
    assert {each.name: each.vif for each in mlrun.describe(frame).vif} == pytest.approx(expected)
    aliased = {each.name: each.vif for each in mlrun.describe(frame.assign(e=frame.a + frame.b)).vif}
    assert aliased == pytest.approx({**expected, "a": None, "b": None, "e": None})


def test_a_config_gives_the_classes():
    described = mlrun.describe(ROOT / "configs" / "penguins.yaml")
    assert {each.label: each.rows for each in described.classes} == {"Adelie": 152, "Chinstrap": 68, "Gentoo": 124}


def test_more_columns_than_rows_has_correlations_but_no_inflation():
    described = mlrun.describe(pd.DataFrame(np.random.default_rng(0).normal(size=(10, 60))).add_prefix("x"))
    strengths = [abs(pair.r) for pair in described.correlations]
    assert (len(strengths), strengths) == (500, sorted(strengths, reverse=True))
    assert (described.vif, described.basis["vif"][:11]) == ([], "not defined")


def test_awkward_columns_give_strict_json_and_a_narrow_view(capfd, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    lines = ["[/x],huge,same,empty,day", "1.5,1e308,7,,2020-01-13", "inf,-1e308,7,,", "2.5,1e308,7,,2021-02-03"]
    Path("odd.csv").write_text("\n".join(lines))
    assert run(["describe", "odd.csv", "--json"]) == 0
    odd, _, same, empty, day = json.loads(capfd.readouterr().out, parse_constant=pytest.fail)["columns"]
    assert (odd["mean"], odd["infinite"], same["remark"], empty["missing"]) == (2, 1, "constant", 3)
    assert (day["min"], day["max"], day["missing"]) == ("2020-01-13", "2021-02-03", 1)
    assert run(["describe", "odd.csv"]) == 0
    shown = capfd.readouterr().out
    assert "[/x]" in shown
    assert max(map(len, shown.splitlines())) <= 80


def test_reading_keys_apply_to_a_bare_file():
    Path("raw.csv").write_text("1,-200\n2,4.5\n4,5.5\n")
    described = mlrun.describe("raw.csv", overrides=["data.header=false", "data.missing=-200"])
    assert (described.rows, described.columns[1].mean, described.columns[1].missing) == (3, 5, 1)


def test_a_stray_word_stops_describe_only_in_a_column_that_is_used(tmp_path):
    lines = [f"{row % 7},{'oops' if row == 150 else row / 4},{row % 2}" for row in range(300)]
    (tmp_path / "table.csv").write_text("\n".join(["a,b,y", *lines]))
    data = {"path": str(tmp_path / "table.csv"), "target": "y"}
    with pytest.raises(DataError, match="oops"):
        mlrun.describe({"data": data})
    for left_out in ({"drop": ["b"]}, {"features": ["a"]}):
        columns = mlrun.describe({"data": data | left_out}).columns
        assert [column.type for column in columns] == ["numeric", "categorical", "numeric"]
