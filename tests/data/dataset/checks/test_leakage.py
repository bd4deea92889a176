"""Target leakage is reported where it is real, and not by chance."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine

from tests.data.dataset.tables import EVERY_20TH, ROWS, codes, stops, warnings

FRAME_ROWS = 400


@pytest.fixture
def frame():
    generator = np.random.default_rng(0)
    x, noise = generator.normal(size=(2, FRAME_ROWS))
    return pd.DataFrame({"x": x, "age": generator.integers(18, 80, FRAME_ROWS), "y": x + noise})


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
    frame["fee"] = np.random.default_rng(1).uniform(0, 60, FRAME_ROWS)
    total = frame.assign(y=(frame["age"] + frame["fee"]).round(2), fee=frame["fee"].mask(frame.index % 10 == 0))
    assert warnings(load(total)) == {"possible-leak": "The target equals 'age' + 'fee'."}
    rest = frame.assign(y=frame["fee"] - frame["age"])
    assert warnings(load(rest)) == {"possible-leak": "The target equals 'fee' - 'age'."}
    assert warnings(load(frame.assign(y=frame["age"] + frame["fee"] + frame["x"]))) == {}


def test_one_vast_target_does_not_make_any_sum_close_enough(load, frame):
    frame.loc[0, ["x", "y"]] = np.nan, 1e9
    assert "possible-leak" not in warnings(load(frame))


@pytest.mark.parametrize(
    "leak",
    [
        lambda frame, left: left.map({True: "closed", False: "open"}),
        lambda frame, left: left.astype(float).mask(EVERY_20TH),
        lambda frame, left: np.where(left, np.where(frame["z"] > 0, "moved", "price"), "active"),
        lambda frame, left: frame["z"].abs() * left,
        lambda frame, left: frame["z"].where(left & ~EVERY_20TH),
        lambda frame, left: frame["z"].where(~left),
        lambda frame, left: pd.Series(pd.date_range("2020", periods=ROWS)).where(left),
        lambda frame, left: frame["z"].map("rang to cancel and was offered {:.5f} off".format).where(left),
    ],
    ids=["labels", "with_gaps", "finer", "refund", "filled", "filled_for_most", "date", "text"],
)
def test_a_column_made_from_the_class_stops(load, classes, leak):
    frame = classes.assign(leak=leak(classes, classes["y"] == "yes"))
    assert stops(load(frame)) == [("possible-leak", ["leak"])]
    assert stops(load(frame, drop="leak")) == []
    for keys in ({"leaks": "warn"}, {"features": ["x", "leak"]}):
        dataset = load(frame, **keys)
        assert (stops(dataset), "possible-leak" in codes(dataset)) == ([], True)


@pytest.mark.parametrize(
    "leak",
    [
        np.log,
        lambda y: (-0.92 * y).round(2),
        lambda y: y.mask(EVERY_20TH),
        lambda y: pd.qcut(y, 3, labels=["low", "fair", "high"]).astype(str),
    ],
    ids=["log", "other_units", "with_gaps", "bands"],
)
def test_a_column_made_from_the_value_stops(load, values, leak):
    assert stops(load(values.assign(leak=leak(values["y"])))) == [("possible-leak", ["leak"])]


def test_weaker_signs_only_warn(load, classes, values):
    left = classes["y"] == "yes"
    for frame in (
        classes.assign(a=classes["z"].where(left & (classes["z"] > 0.8))),
        classes.assign(a=left ^ (classes.index % 100 == 0)),
        values.assign(a=values["y"] + values["z"] / 20),
        values.assign(a=np.tanh((values["y"] - 17) / 3)),
    ):
        dataset = load(frame)
        assert (stops(dataset), "possible-leak" in codes(dataset)) == ([], True)


def test_honest_easy_problems_do_not_stop(load, values, random):
    frames = [
        loader(as_frame=True).frame.rename(columns={"target": "y"})
        for loader in (load_iris, load_wine, load_breast_cancer, load_digits)
    ]
    setosa = frames[0].assign(y=frames[0]["y"] == 0)
    wide = pd.DataFrame(random.integers(2, size=(10, 3000))).add_prefix("gene").assign(y=[0, 1] * 5)
    assert wide.eq(wide["y"], axis=0).all().sum() > 1
    mice = values.assign(mouse=np.arange(ROWS) // 6, y=np.repeat(random.integers(2, size=ROWS // 6), 6))
    groups = values.assign(kind=values["z"] > 0, y=values["y"] + 100 * (values["z"] > 0))
    growth = values.assign(day=pd.date_range("2020", periods=ROWS), y=values["y"].cumsum())
    for frame in (*frames, setosa, wide, mice, groups, growth):
        assert stops(load(frame)) == []


@pytest.mark.parametrize("seed", range(5))
def test_small_groups_that_differ_are_not_taken_for_bands_of_the_target(load, seed):
    generator = np.random.default_rng(seed)
    field = np.repeat(np.arange(6), 10)
    water = generator.uniform(0, 9, len(field))
    frame = pd.DataFrame({"soil": np.array(list("abcdef"))[field], "water": water, "y": 10 * field + water})
    assert stops(load(frame)) == []
