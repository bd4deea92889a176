"""Findings about the data: raised when they are true, and not by chance."""

import numpy as np
import pandas as pd
import pytest

ROWS = 400


@pytest.fixture
def frame():
    generator = np.random.default_rng(0)
    x, noise = generator.normal(size=(2, ROWS))
    return pd.DataFrame({"x": x, "age": generator.integers(18, 80, ROWS), "y": x + noise})


def warnings(dataset):
    return {finding.code: finding.message for finding in dataset.findings if finding.level == "warning"}


@pytest.mark.parametrize("seed", range(12))
def test_ordinary_data_raises_no_warning(load, seed):
    generator = np.random.default_rng(seed)
    rows = [50, 150, 1000][seed % 3]
    frame = pd.DataFrame(generator.normal(size=(rows, 30))).add_prefix("x")
    frame["shop_id"] = generator.integers(12, size=rows)
    frame["hours"] = generator.integers(1, 130, rows).clip(max=99)
    frame["day"] = pd.date_range("2020", periods=rows)
    signal = frame["x0"] + generator.normal(size=rows)
    assert warnings(load(frame.assign(y=signal if seed % 2 else signal > 0))) == {}


def test_leaks(load, frame):
    classes = frame.assign(y=frame["y"] > 0).sort_values("y")
    for leaky in (
        frame.assign(leak=np.exp(frame["y"])),
        frame.assign(leak=frame["y"] + frame["age"] / 500),
        classes.assign(leak=classes["y"].map({True: "refund", False: "none"})),
        classes.assign(leak=classes["age"].where(classes["y"])),
        classes.assign(leak=classes["y"] ^ (classes.index % 100 == 0)),
    ):
        assert "'leak'" in warnings(load(leaky))["possible-leak"]


def test_a_target_made_of_two_features(load, frame):
    frame["fee"] = np.random.default_rng(1).uniform(0, 60, ROWS)
    total = frame.assign(y=(frame["age"] + frame["fee"]).round(2), fee=frame["fee"].mask(frame.index % 10 == 0))
    assert warnings(load(total)) == {"possible-leak": "The target equals 'age' + 'fee'."}
    rest = frame.assign(y=frame["fee"] - frame["age"])
    assert warnings(load(rest)) == {"possible-leak": "The target equals 'fee' - 'age'."}
    assert warnings(load(frame.assign(y=frame["age"] + frame["fee"] + frame["x"]))) == {}


def test_one_vast_target_does_not_make_any_sum_close_enough(load, frame):
    frame.loc[0, ["x", "y"]] = np.nan, 1e9
    assert "possible-leak" not in warnings(load(frame))


def test_classes(load, frame):
    dataset = load(frame.assign(y=["big"] * 378 + ["small"] * 20 + ["tiny"] * 2))
    assert any(finding.code == "small-class" and "'tiny' has 2 rows" in finding.message for finding in dataset.findings)
    assert any(finding.code == "imbalance" and "'small' has 5.0%" in finding.message for finding in dataset.findings)
    assert "missing-as-class" in warnings(load(frame.assign(y=["cat", "dog", "cow", "NA"] * 100)))
