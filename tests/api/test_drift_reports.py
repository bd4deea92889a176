"""`predict` and `evaluate --data` report drift in the JSON, the terminal, the Markdown and the exit status."""

import json

import numpy as np
import pandas as pd
import pytest

import mlrun
from mlrun.cli.app import run
from tests.store.make_fixtures import FIXTURES

WORDS = ["late", "parcel", "refund", "broken", "thanks", "invoice", "please", "again", "never", "quick"]


def orders(rows, seed):
    random = np.random.default_rng(seed)
    amount = random.uniform(20, 200, rows).round(2)
    value = amount / 50 + random.normal(size=rows)
    columns = {
        "amount": amount,
        "region": random.choice(["north", "south"], rows),
        "note": [" ".join(random.choice(WORDS, 8)) for _ in range(rows)],
        "value": value,
    }
    return pd.DataFrame(columns | {f"x{number}": random.normal(size=rows) for number in range(6)})


def fit(frame, **config):
    types = {"note": "text"} if "note" in frame else {}
    return mlrun.fit({"data": {"target": "value", "types": types}, "model": "linear", **config}, data=frame)


def test_rows_in_cents_are_reported_everywhere(capfd):
    result = fit(orders(600, 0))
    new = orders(400, 1)
    new.to_csv("fine.csv", index=False)
    new.assign(amount=new.amount * np.where(new.index % 20, 1, 100)).to_csv("cents.csv", index=False)
    assert run(["predict", result.run, "--data", "fine.csv", "--strict"]) == 0
    capfd.readouterr()

    assert run(["predict", result.run, "--data", "cents.csv", "--strict"]) == 1
    out, err = capfd.readouterr()
    assert len(out.splitlines()) == 401
    assert all(part in err for part in ("PSI", "(prediction)", "4 more in --json", "[outside-range]"))

    run(["predict", result.run, "--data", "cents.csv", "--json"])
    drift = json.loads(capfd.readouterr().out)["drift"]
    assert [each["column"] for each in drift[:2]] == ["(prediction)", "amount"]
    assert {each["column"] for each in drift[1:]} == set(new) - {"value"}
    assert drift[1]["outside_range"] == pytest.approx(0.05, abs=0.01)
    assert mlrun.evaluate(result, data="cents.csv").to_dict()["drift"] == drift
    assert mlrun.evaluate(result).drift == []

    assert run(["evaluate", result.run, "--data", "cents.csv", "--markdown", "--strict"]) == 1
    assert f"| amount | {drift[1]['psi']:.3f} | {drift[1]['outside_range']:.1%} |" in capfd.readouterr().out


def test_texts_are_compared_by_length_and_scores_with_those_of_the_test_rows():
    result = fit(orders(1000, 0))
    new = orders(500, 1).assign(note="late", amount=lambda frame: frame.amount / 2 + 100)
    summary = mlrun.predict(result, data=new, output="scores.csv")
    assert {each.column for each in summary.drift if each.flagged} == {"(prediction)", "note", "amount"}
    assert "shifted-predictions" in {each.code for each in summary.findings}

    stored = pd.read_csv(f"{result.run}/predictions.csv").query("part == 'test'").prediction
    is_inside = pd.read_csv("scores.csv").prediction.between(stored.min(), stored.max())
    assert summary.drift[0].outside_range == pytest.approx(1 - is_inside.mean())


@pytest.mark.parametrize(
    ("classes", "scores"),
    [(["a", "b"], ["(probability_b)"]), (["a", "b", "c"], ["((prediction))", "(highest probability)"])],
)
def test_a_score_never_has_the_name_of_a_column(classes, scores):
    frame = orders(300, 0).drop(columns="note").rename(columns={"x0": "(prediction)"})
    frame["value"] = pd.qcut(frame.value, [0, 0.7, 1] if len(classes) == 2 else 3, labels=classes).astype(str)
    drift = mlrun.predict(fit(frame, model="logistic"), data=frame, output="scores.csv").drift
    assert [each.column for each in drift if each.kind == "score"] == scores


@pytest.mark.parametrize("stored", ["format-1/linear", "format-2/margins"])
def test_an_earlier_run_gives_only_the_numbers_that_it_stored_enough_for(stored):
    folder = FIXTURES / stored
    drift = mlrun.predict(folder, data=folder.parent / "data.csv", output="scores.csv").drift
    assert all(each.psi < 0.1 and each.kind != "score" for each in drift)
    assert {each.outside_range for each in drift if each.kind == "numeric"} == {None}
    assert all(each.outside_range == 0 for each in drift if each.kind == "categorical")
