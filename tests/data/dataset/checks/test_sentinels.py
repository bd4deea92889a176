"""Numbers that stand for a missing value are found, and real extremes are left alone."""

import numpy as np
import pytest

from mlrun.core.errors import ConfigError
from mlrun.data.dataset.new_rows import read_new_rows
from tests.data.dataset.tables import EVERY_20TH, ROWS, codes, column, stops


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
