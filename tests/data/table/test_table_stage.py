"""Joins, derived columns and filters give what pandas gives, in training and from raw rows afterwards."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mlrun
from mlrun.config.loading import load_config
from mlrun.core.errors import DataError, StoredRunError, UsageError
from mlrun.data.dataset.loading import load_dataset
from mlrun.data.table.duck import Refused
from mlrun.data.table.plan import Expression, Input
from mlrun.data.table.safety import check_expressions
from mlrun.data.types.column import ColumnFormat

STEPS = {
    "path": "orders.csv",
    "join": [{"path": "customers.csv", "key": {"customer": "id"}}],
    "derive": {
        "avg": '"total spend" / months',
        "per_year": "avg / age",
        "churned": "status in ('Cancelled', 'Ported out')",
        "echo": "length(status)",
    },
    "where": "months >= 3",
    "target": "churned",
}
SETTINGS = {"model": "logistic", "split": {"strategy": "random"}, "cv": {"folds": 2}}


@pytest.fixture(autouse=True)
def merged(tmp_path, monkeypatch):
    """Writes the raw files, and returns the table as pandas makes it, before the filter."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    customers = pd.DataFrame(
        {"id": range(1, 151), "age": random.integers(20, 70, 150), "region": random.choice(["north", "south"], 150)}
    )
    customers.assign(id=customers["id"].map("{:04d}".format)).to_csv("customers.csv", index=False, sep=";")
    orders = pd.DataFrame(
        {
            "customer": random.integers(1, 160, 300),
            "total spend": random.gamma(4, 50, 300).round(2),
            "months": random.integers(0, 12, 300),
            "status": random.choice(["Active", "Cancelled", "Ported out"], 300, p=[0.6, 0.3, 0.1]),
        }
    )
    orders.to_csv("orders.csv", index=False)
    table = orders.merge(customers.rename(columns={"id": "customer"}), how="left")
    table["avg"] = table["total spend"] / table["months"].replace(0, np.nan)
    table["per_year"] = table["avg"] / table["age"]
    table["churned"] = table["status"] != "Active"
    return table.drop(columns="status")


def fit(name="raw", **changes):
    return mlrun.fit({"name": name, "data": STEPS | changes, **SETTINGS}, out=name, jobs=1)


def messages(result, code):
    return " ".join(finding.message for finding in result.findings if finding.code == code)


def test_the_model_equals_one_on_the_table_that_pandas_makes(merged):
    merged[merged["months"] >= 3].to_csv("merged.csv", index=False)
    plain = mlrun.fit({"data": {"path": "merged.csv", "target": "churned"}, **SETTINGS}, out="plain", jobs=1)
    result = fit()
    assert result.data.features == plain.data.features
    assert "'status', 'echo'" in messages(result, "target-source")
    assert f"{merged['age'].isna().sum()} of 300 rows" in messages(result, "unmatched-rows")
    rows = pd.read_csv("raw/predictions.csv")["row"]
    assert set(rows) == set(np.flatnonzero(merged["months"] >= 3))

    expected = mlrun.load("plain").predict(merged)
    raw = pd.read_csv("orders.csv").drop(columns="status")
    pd.testing.assert_frame_equal(mlrun.load("raw").predict(raw), expected)
    summary = mlrun.predict("raw", data="orders.csv", output="out.csv", keep=["region", "status"])
    written = pd.read_csv("out.csv")
    np.testing.assert_allclose(written["probability_True"], expected["probability_True"], rtol=1e-5)
    assert written["region"].equals(merged["region"])
    assert "of 300 rows" in messages(summary, "unmatched-rows")

    scores = mlrun.evaluate("raw", data="orders.csv", all_rows=True, by=["region"])
    assert scores.rows == (merged["months"] >= 3).sum()
    assert mlrun.explain("raw").importances
    assert mlrun.describe({"data": STEPS}).rows == scores.rows
    with pytest.raises(UsageError, match="would replace the data"):
        mlrun.predict("raw", data="orders.csv", output="customers.csv", force=True)

    Path("customers.csv").unlink()
    pd.testing.assert_frame_equal(mlrun.load("raw").predict(merged.drop(columns=["avg", "per_year"])), expected)
    with pytest.raises(DataError, match=r"customers\.csv, which cannot be found"):
        mlrun.load("raw").predict(raw)


def test_the_exported_model_brings_its_joined_table():
    from mlrun.store.pyfunc import _load_pyfunc

    fit()
    raw = pd.read_csv("orders.csv").drop(columns="status")
    expected = mlrun.load("raw").predict(raw)
    exported = mlrun.export("raw", output="model")
    assert set(exported.inputs) == set(raw)
    assert any(line.startswith("duckdb==") for line in exported.requirements)
    Path("customers.csv").unlink()
    pd.testing.assert_frame_equal(_load_pyfunc("model/data/run").predict(raw), expected)


def test_a_frame_is_fitted_like_its_file_and_rows_are_predicted_one_by_one():
    raw = pd.read_csv("orders.csv")
    fit()
    mlrun.fit({"data": STEPS | {"path": None}, **SETTINGS}, data=raw, out="frame", jobs=1)
    model = mlrun.load("frame")
    rows = pd.concat([raw[:3], pd.DataFrame({"customer": [None, 7], "months": [None, 4]})], ignore_index=True)
    expected = mlrun.load("raw").predict(rows)["probability_True"]
    one_by_one = [model.predict(rows[at : at + 1])["probability_True"].item() for at in range(len(rows))]
    np.testing.assert_allclose(one_by_one, expected, rtol=1e-6)


def test_columns_that_are_joined_by_a_source_of_the_target_are_no_features():
    Path("states.csv").write_text("status,stage\nActive,1\nCancelled,2\nPorted out,3\n")
    Path("stages.csv").write_text("stage,fee\n1,5\n2,0\n3,9\n")
    joins = [*STEPS["join"], {"path": "states.csv", "key": "status"}, {"path": "stages.csv", "key": "stage"}]
    data = STEPS | {"join": joins, "derive": STEPS["derive"] | {"net": "avg - fee"}}
    features = {feature.name for feature in load_dataset(load_config({"data": data}).config).rows.features}
    assert features - {"customer"} == {"total spend", "months", "age", "region", "avg", "per_year"}


def test_a_key_can_be_derived(merged):
    Path("rates.csv").write_text("quarter,rate\n0,1.5\n1,2.5\n2,4\n3,8\n")
    joins = [*STEPS["join"], {"path": "rates.csv", "key": "quarter"}]
    fit(join=joins, derive={"quarter": "months // 3"} | STEPS["derive"] | {"cost": "rate * 2"})
    mlrun.predict("raw", data="orders.csv", output="out.csv", keep=["cost"])
    np.testing.assert_array_equal(pd.read_csv("out.csv")["cost"], np.array([3, 5, 8, 16])[merged["months"] // 3])
    assert "cost" in {each.feature for each in mlrun.explain("raw").importances}
    with pytest.raises(UsageError, match=r"no column 'age'.* before the joins"):
        fit("late", join=joins, derive=STEPS["derive"] | {"quarter": "months // 3"})


def test_a_column_that_one_of_the_joined_files_has_lost_is_reported():
    customers = pd.read_csv("customers.csv", sep=";")
    customers[:70].to_csv("part1.csv", index=False)
    customers[70:].to_csv("part2.csv", index=False)
    fit(join={"path": "part*.csv", "key": {"customer": "id"}})
    customers[70:].drop(columns="age").to_csv("part2.csv", index=False)
    summary = mlrun.predict("raw", data="orders.csv", output="out.csv")
    assert any("part2.csv" in finding.message and "'age'" in finding.message for finding in summary.findings)


def test_a_stored_name_with_a_dot_does_not_stand_for_the_clock():
    inputs = (Input("t.current_date", "date"),)
    with pytest.raises(Refused, match="not one of its columns"):
        check_expressions([Expression("x", "", "t.current_date", inputs, "date", ColumnFormat())])


def test_a_test_file_is_filtered_and_a_changed_joined_table_changes_the_hash(merged):
    shutil.copy("orders.csv", "test.csv")
    config = load_config({"data": STEPS | {"test_path": "test.csv"}}).config
    dataset = load_dataset(config)
    assert dataset.row_numbers[dataset.given_test].tolist() == np.flatnonzero(merged["months"] >= 3).tolist()
    with Path("customers.csv").open("a") as file:
        file.write("0999;30;north\n")
    assert load_dataset(config).hash != dataset.hash


def test_runs_with_and_without_a_join_are_compared_on_the_same_rows():
    from mlrun.analysis.pairing import pair_runs
    from mlrun.store.lookup import find_run

    fit()
    fit("bare", join=None, derive={"churned": STEPS["derive"]["churned"]})
    assert pair_runs(find_run("raw"), find_run("bare"), ["roc"]).basis == "test rows"


@pytest.mark.parametrize(
    ("sql", "reason"),
    [("random()", "random values"), ("current_date", "not one of its columns"), ("(from 'orders.csv')", "subquery")],
)
def test_a_stored_expression_is_checked_again(sql, reason):
    fit()
    [model] = (file for file in Path("raw").glob("model*") if zipfile.is_zipfile(file))
    with zipfile.ZipFile(model) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    index = json.loads(members["model.json"])
    next(each for each in index["objects"] if each.get("kind") == "table.expression")["state"]["sql"] = sql
    with zipfile.ZipFile(model, "w") as archive:
        for name, content in (members | {"model.json": json.dumps(index)}).items():
            archive.writestr(name, content)
    with pytest.raises(StoredRunError, match=reason):
        mlrun.load("raw")


TYPED = """y;price;day;end;code;active;size;n;Full Name
0;1.234,50 €;2024-01-31;2024-02-02;007;yes;S;0;a b
1;2,00 €;2024-03-01;2024-03-11;012;no;L;4;c d
0;;2024-03-02;;007;yes;M;2;
1;10,25 €;2024-05-01;2024-05-02;100;no;M;-1;e f
"""


def column(data, name="x", text=TYPED):
    Path("typed.csv").write_text(text, encoding="utf-8")
    data = {"path": "typed.csv", "target": "y", "features": [name, "n"], "types": {"size": ["S", "M", "L"]}} | data
    rows = load_dataset(load_config({"data": data}).config).rows
    levels = rows.features[0].levels
    return [None if np.isnan(value) else levels[int(value)] if levels else value for value in rows.values[:, 0]]


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("price / n", [None, 0.5, None, -10.25]),
        ("coalesce(1 / n, 9) + coalesce(ln(n), 0) * 0", [9, 0.25, 0.5, -1]),
        ('"end" - day', [2, 10, None, 1]),
        ("month(day + n)", [1, 3, 3, 4]),
        ('"end"::timestamp - day::timestamp', [172800, 864000, None, 86400]),
        ("code == 007", ["True", "False", "True", "False"]),
        ('code in (7, "100")', ["True", "False", "True", "True"]),
        ("(active and n > 0) + active", [1, 0, 2, 0]),
        ("active = true", ["True", "False", "True", "False"]),
        ("size >= 'M'", ["False", "True", "True", "True"]),
        ("left(Full Name, 1) || n", ["a0", "c4", None, "e-1"]),
        ("case when `full name` is null then 'none' else 'some' end;", ["some", "some", "none", "some"]),
        ("n // 3", [0, 1, 0, -1]),
        ("coalesce(n ** -1, 9)", [9, 0.25, 0.5, -1]),
        ("'n' || (n + 1) || floor(n / 2)::text", ["n10", "n52", "n31", "n0-1"]),
        ('day(coalesce("end", day) + n * 2)', [2, 19, 6, 30]),
        ("left('abcdef', n + 2)", ["ab", "abcdef", "abcd", "a"]),
        ("n ** 0.5 > 1", ["False", "True", "True", None]),
    ],
)
def test_expressions_work_on_typed_columns(sql, expected):
    assert column({"derive": {"x": sql}}) == expected


def test_long_values_are_seen_whole():
    text = TYPED.replace("yes", "a" * 3000).replace("no", "b" * 2000)
    assert column({"derive": {"x": "length(active)"}}, text=text) == [3000, 2000, 3000, 2000]


def test_keys_that_differ_only_in_case_are_two_if_the_joined_file_has_both():
    Path("side.csv").write_text("code,x\nabcd,1\nABCD,2\nefgh,3\n")
    text = TYPED.replace(";007;", ";abcd;").replace(";012;", ";ABCD;").replace(";100;", ";Efgh;")
    assert column({"join": {"path": "side.csv", "key": "code"}}, text=text) == [1, 2, 1, 3]


def test_a_column_can_be_replaced():
    assert column({"derive": {"price": "price * 2"}}, "price") == [2469, 4, None, 20.5]


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("n - avg(n)", "aggregate"),
        ("lag(n) over ()", "window"),
        ("(select 1)", "subquery"),
        ("current_date - day", "clock"),
        ("age(day)", "clock"),
        ("random()", "random"),
        ("geomean(n)", "not among"),
        ("current_setting('threads')", "not among"),
        ("repeat('a', 1000000000)", "not among"),
        ("lpad(code, 1000000000, 'x')", "could make text"),
        ("replace(" * 9 + "code" + ", '0', '0000')" * 9, "could make text"),
        ("nullif(" * 30 + "n" + ", 1)" * 30, "too deeply"),
        ("columns('n')", "COLUMNS"),
        (" ", "empty"),
        ("1; select 2", "one expression"),
        ("n from typed union select 1", "one expression"),
        ("prise * 2", "Did you mean 'price'"),
        ("code + 1", "'code' is a text column"),
        ("price = null", "IS NULL"),
        ("code::date", "TRY_CAST"),
    ],
)
def test_what_cannot_be_run_is_refused_with_its_line(sql, reason):
    Path("typed.csv").write_text(TYPED, encoding="utf-8")
    Path("c.yaml").write_text(f"data:\n  path: typed.csv\n  target: y\n  derive:\n    x: {json.dumps(sql)}\n")
    with pytest.raises(UsageError, match=reason) as raised:
        mlrun.describe("c.yaml")
    assert raised.value.where == "c.yaml, line 5"


def test_several_keys_match_however_they_are_written():
    Path("side.csv").write_text("day,k,n\n31/01/2024, 7.0 ,1\n01/03/2024,12,2\n02/03/2024,12,3\n01/05/2024,,4\n")
    join = {"path": "side.csv", "key": ["day", {"code": "k"}]}
    assert column({"join": join}, "n_side") == [1, 2, None, None]


@pytest.mark.parametrize(
    ("rows", "problem"),
    [("7,1\n8,2\n7.0,3\n", r"'7' \(side.csv, line 2; side.csv, line 4\)"), ("5,1\n6,2\n", "No row has a partner")],
)
def test_repeated_keys_and_no_matches_stop(rows, problem):
    Path("side.csv").write_text(f"code,x\n{rows}")
    with pytest.raises(DataError, match=problem):
        column({"join": {"path": "side.csv", "key": "code"}})


def test_rows_that_a_filter_cannot_decide_and_misspelt_values_are_reported(merged):
    derive = STEPS["derive"] | {"area": "region"}
    description = mlrun.describe({"data": STEPS | {"derive": derive, "where": "area <> 'nort'"}})
    assert f"left out {merged['region'].isna().sum()} rows" in messages(description, "undecided-filter")
    assert "Did you mean 'north'" in messages(description, "value-never-occurs")
