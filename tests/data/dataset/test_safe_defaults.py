"""Sentinels, leaks, row numbers and coded targets are settled when the data is loaded, and look-alikes are let be."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine

from mlrun.core.errors import ConfigError
from mlrun.data.dataset.new_rows import read_new_rows

ROWS = 600
EVERY_20TH = np.arange(ROWS) % 20 == 0


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def values(random):
    x, z, noise = random.normal(size=(3, ROWS))
    return pd.DataFrame({"x": x, "z": z, "y": 17 + 2 * x + noise})


@pytest.fixture
def classes(values):
    return values.assign(y=np.where(values["y"] > 18, "yes", "no"))


def stops(dataset):
    return [(finding.code, finding.columns) for finding in dataset.findings if finding.stops]


def codes(dataset):
    return {finding.code for finding in dataset.findings}


def column(rows, name):
    return rows.values[:, rows.names.index(name)]


@pytest.mark.parametrize(
    ("code", "draw"),
    [
        (-999, lambda random: random.normal(size=ROWS)),
        (-999, lambda random: random.normal(0, 2000, ROWS)),
        (-999, lambda random: random.integers(2, size=ROWS)),
        (-99.9, lambda random: random.normal(10, 10, ROWS)),
        (-200, lambda random: random.uniform(600, 2000, ROWS)),
        (-1, lambda random: random.lognormal(size=ROWS)),
        (-1, lambda random: random.integers(18, 80, ROWS)),
        (99, lambda random: random.integers(1, 6, ROWS)),
        (9999, lambda random: random.exponential(300, ROWS)),
    ],
)
def test_a_sentinel_in_a_feature_is_missing(load, values, random, code, draw):
    real = draw(random).round(3)
    dataset = load(values.assign(a=np.where(EVERY_20TH, code, real)))
    np.testing.assert_array_equal(column(dataset.rows, "a"), np.where(EVERY_20TH, np.nan, real))
    assert "sentinel-as-missing" in codes(dataset)


def test_single_and_several_sentinels(load, values, random):
    values[["a", "b"]] = random.integers(18, 80, (ROWS, 2))
    values.loc[0, "a"] = -1
    values.loc[:11, "b"] = [-999, -998, -1, 9999] * 3
    assert np.isnan(load(values).rows.values).sum(axis=0).tolist() == [0, 0, 1, 12]


@pytest.mark.parametrize(
    "draw",
    [
        lambda random: random.integers(-1, 2, ROWS),
        lambda random: random.integers(-1, 20, ROWS),
        lambda random: np.append(random.normal(10, 4, ROWS - 5).round().clip(0), [-1, -1, 0, 1, 1]),
        lambda random: random.normal(size=ROWS).clip(-1, 1),
        lambda random: random.integers(1, 130, ROWS).clip(max=99),
        lambda random: random.normal(0, 60, ROWS).clip(-100),
        lambda random: random.exponential(50, ROWS) * (random.random(ROWS) < 0.3),
        lambda random: np.append(random.exponential(5000, ROWS - 4) * (random.random(ROWS - 4) < 0.1), [99999] * 4),
    ],
    ids=["scale", "floors", "temperature", "sine", "hours", "returns", "zeros", "capital_gain"],
)
def test_real_extremes_are_values(load, values, random, draw):
    real = draw(random).round(3)
    np.testing.assert_array_equal(column(load(values.assign(a=real)).rows, "a"), real)
    assert stops(load(values.assign(y=real))) == []


def test_sentinels_by_column(load, values):
    values.loc[EVERY_20TH, ["x", "z"]] = -999
    values.loc[1, "z"] = 0

    def missing(sentinels):
        return np.isnan(load(values, sentinels=sentinels).rows.values).sum(axis=0).tolist()

    assert [missing(each) for each in ("keep", {"X": "keep"}, {"z": 0})] == [[0, 0], [0, 30], [30, 1]]
    with pytest.raises(ConfigError, match="no column 'w'"):
        missing({"w": "keep"})


def test_a_later_file_has_the_sentinels_of_training(load, saved, values):
    values.loc[EVERY_20TH, "x"] = -999
    dataset = load(values)
    later = read_new_rows(saved("z;x\n1,5;-999,0\n", "later.csv"), dataset.schema, dataset.task, labelled=False)
    np.testing.assert_array_equal(later.rows.values, [[np.nan, 1.5]])


@pytest.mark.parametrize(("code", "are_classes"), [(-999, False), (-1, False), (-999, True)])
def test_a_sentinel_in_the_target_stops_until_it_is_settled(load, saved, values, code, are_classes):
    values["y"] = np.where(EVERY_20TH, code, values["y"] > 17 if are_classes else values["y"])
    assert stops(load(values)) == [("suspected-sentinel", ["y"])]
    for keys, rows in (
        ({"sentinels": {"y": "keep"}}, 600),
        ({"missing": code}, 570),
        ({"sentinels": {"y": code}}, 570),
    ):
        dataset = load(values, **keys)
        later = read_new_rows(saved(values), dataset.schema, dataset.task, labelled=True)
        assert (stops(dataset), len(dataset.rows), len(later.rows)) == ([], rows, rows)
        assert "unknown-class" not in codes(later)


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


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_a_counter_that_drives_the_target(load, values, random, is_shuffled):
    steps = random.permutation(ROWS) + 1 if is_shuffled else np.arange(1, ROWS + 1)
    values["y"] += steps / 20
    for name in ("cycle", "depth_cm"):
        dataset = load(values.assign(**{name: steps}))
        assert (stops(dataset), name in dataset.rows.names) == ([], True)
    frame = values.assign(tiefe=steps)
    assert stops(load(frame)) == [("ambiguous-counter", ["tiefe"])]
    assert stops(load(frame, drop="tiefe")) == stops(load(frame, types={"tiefe": "numeric"})) == []


def test_a_row_number_is_no_feature_in_a_sorted_file(load, values, classes):
    numbers = np.arange(1, ROWS + 1)
    for frame in (values, values.sort_values("y"), classes.sort_values("y")):
        for name in ("row", "Unnamed: 0", "specimen"):
            dataset = load(frame.assign(**{name: numbers}))
            assert (stops(dataset), dataset.rows.names) == ([], ["x", "z"])
    assert stops(load(classes.sort_values("y").assign(step=numbers))) == [("ambiguous-counter", ["step"])]


@pytest.mark.parametrize(
    ("name", "draw", "task"),
    [
        ("class", lambda random: random.integers(1, 13, ROWS), "classification"),
        ("FaultType", lambda random: random.integers(1, 31, ROWS) * 10, "classification"),
        ("class", lambda random: random.poisson(2, ROWS).clip(max=9), "classification"),
        ("y", lambda random: random.integers(10, size=ROWS), "classification"),
        ("y", lambda random: random.choice(6, ROWS, p=[0.4, 0.05, 0.3, 0.02, 0.2, 0.03]), "classification"),
        ("quality", lambda random: random.binomial(6, 0.5, ROWS) + 3, "classification"),
        ("status", lambda random: random.integers(3, size=ROWS), "classification"),
        ("visits", lambda random: random.integers(2, size=ROWS), "classification"),
        ("y", lambda random: random.poisson(3, ROWS).clip(max=9), "regression"),
        ("y", lambda random: random.geometric(0.25, ROWS).clip(max=10) - 1, "regression"),
        ("visits", lambda random: random.integers(10, size=ROWS), "regression"),
        ("n_claims", lambda random: random.integers(1, 5, ROWS), "regression"),
        ("class_size", lambda random: random.integers(12, 30, ROWS), "regression"),
        ("label", lambda random: random.integers(10_000, size=ROWS), "regression"),
    ],
)
def test_whole_numbers_as_classes_or_counts(load, values, random, name, draw, task):
    frame = values.drop(columns="y").assign(**{name: draw(random)})
    assert load(frame, target=name).task.name == task
    if name != "label":
        other = "regression" if task == "classification" else "classification"
        assert load(frame, target=name, task=other).task.name == other
