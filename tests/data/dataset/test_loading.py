"""From a file and a config to rows, task and schema."""

import numpy as np
import pandas as pd
import pytest

from mlrun.config.settings import Config, Data
from mlrun.core.errors import ConfigError, DataError
from mlrun.data.dataset.hashing import hash_rows
from mlrun.data.dataset.loading import load_dataset
from tests.data.dataset.tables import messages, table


def test_rows_hold_the_file(load):
    frame = table(colour=["red", "Blue", "green", None], x=[1.5, np.inf, 0.1, 7, 3])
    dataset = load(frame)
    values = dataset.rows.values
    assert values.dtype == np.float64 and values.flags.c_contiguous
    assert dataset.rows.features[2].levels == ("Blue", "green", "red")
    np.testing.assert_array_equal(values[:4, [0, 2]], [[1.5, 2], [np.nan, 0], [0.1, 1], [7, np.nan]])
    np.testing.assert_array_equal(values[:, 1], frame["z"])
    assert "'x'" in messages(dataset, "infinite-values")
    assert dataset.rows.group is dataset.given_test is dataset.given_folds is None


def test_a_frame_and_its_file_give_the_same_rows(load):
    frame = table(colour=["red", "blue", "green"], flag=[True, False], day=pd.date_range("2020", periods=7).to_numpy())
    from_frame = load_dataset(Config(data=Data(target="y")), frame)
    assert from_frame.rows.features == load(frame).rows.features
    np.testing.assert_array_equal(hash_rows(from_frame.rows), hash_rows(load(frame).rows))


def test_awkward_names_are_kept_as_written(load):
    names = ["distance, km", "a[0]", "x<1", "a b", "a_b", "[/x]", "no"]
    frame = table(**{name: np.random.default_rng(seed).normal(size=60) for seed, name in enumerate(names)})
    assert load(frame, features=names).rows.names == names


def test_names_are_found_as_typed_and_misspellings_are_keyed(load):
    frame = table().rename(columns={"y": "Año Final"})
    assert load(frame, target=" ano_final").schema.target == "Año Final"
    for keys, key in [
        ({"target": "Año Finl"}, "data.target"),
        ({"target": "x", "drop": ["z", "Año Finl"]}, "data.drop.1"),
        ({"target": "x", "types": {"Año Finl": "text"}}, "data.types.Año Finl"),
        ({"target": "x", "split": {"group": "Año Finl"}}, "split.group"),
    ]:
        with pytest.raises(ConfigError, match="Did you mean 'Año Final'") as raised:
            load(frame, **keys)
        assert raised.value.key == key


@pytest.mark.parametrize(
    ("columns", "keys", "message"),
    [
        ({"y": [1]}, {}, "nothing to learn"),
        ({"y": [np.nan]}, {}, "no values"),
        ({"y": [f"n{row}" for row in range(60)]}, {}, "too many to be classes"),
        ({"y": ["a", "b"]}, {"task": "regression"}, "line 2: 'a'"),
        ({"y": ["m", "M", "F"]}, {}, "differ only in case"),
        ({"y": ["2020-01-01", "2020-01-02"]}, {}, "holds dates"),
        ({"y": ["cat", "dog"]}, {"positive": "dogs"}, "Did you mean 'dog'"),
        ({"y": [1, 2, 3]}, {"positive": "1"}, "not two"),
        ({}, {"target": None}, "task: clustering"),
        ({}, {"features": ["x", "y"]}, "to be predicted"),
        ({}, {"drop": ["x", "z"]}, "No column is left"),
        ({"w": [1, 1, -1]}, {"weight": "w"}, "line 4: The weight"),
        ({"w": [1, np.nan]}, {"weight": "w"}, "line 3: The weight"),
        ({"w": [0]}, {"weight": "w"}, "Every weight"),
        ({"t": ["early", "late"]}, {"split": {"time": "t"}}, "neither dates nor numbers"),
        ({"s": ["train", "holdout"]}, {"split": {"column": {"name": "s", "test": "hold"}}}, "Did you mean 'holdout'"),
        ({"f": [1, 2, np.nan]}, {"cv": {"fold_column": "f"}}, "line 4: This row has no fold"),
    ],
)
def test_refusals(load, columns, keys, message):
    with pytest.raises((ConfigError, DataError), match=message):
        load(table(**columns), **keys)


def test_clustering(load):
    dataset = load(table(y=["b", "a", None]), target=None, label="y")
    assert (dataset.task.name, dataset.rows.names, list(dataset.rows.y[:3])) == ("clustering", ["x", "z"], [1, 0, -1])
    assert load(table(), target=None, task="clustering").rows.target is None


def test_a_dropped_column_cannot_stop_the_reading(load):
    assert load(table(junk=[*range(59), "oops"]), drop=["junk"]).rows.names == ["x", "z"]


def test_long_numbers_are_different_groups(load):
    dataset = load(table(g=[str(10**18 + n) for n in range(6)]), split={"group": "g"})
    assert len(set(dataset.rows.group)) == 6


def test_time(load):
    dataset = load(table(t=["1970-01-02", "1970-01-03", None]), split={"time": "t"})
    assert (list(dataset.rows.time[:2]), len(dataset.rows), dataset.schema.formats[dataset.schema.time].type) == (
        [86400, 172800],
        40,
        "date",
    )
    assert "20 rows" in messages(dataset, "missing-time")


def test_a_test_file_is_read_with_the_training_schema(load, saved):
    test = saved("Y;G;colour;z;x\nc;p;teal;1,5;2\nnew;z;RED;0,5;1\n;p;red;1;1\n", "test.csv")
    training = table(y=["a", "b", "c"], colour=["red", "blue"], g=["p", "q"])
    dataset = load(training, test_path=test, split={"group": "g"})
    assert dataset.task.classes == ("a", "b", "c", "new")
    assert dataset.rows.features[2].levels == ("blue", "red", "teal")
    assert dataset.rows.values[60:].tolist() == [[2, 1.5, 2], [1, 0.5, 1]]
    assert (list(dataset.rows.y[60:]), list(dataset.rows.group[60:]), list(dataset.row_numbers[60:])) == (
        [2, 3],
        [0, 2],
        [0, 1],
    )
    assert list(dataset.given_test) == [False] * 60 + [True] * 2

    binary = load(training.assign(y=["c", "a"] * 30), test_path=test)
    assert (binary.task.kind, binary.given_test.sum()) == ("binary", 2)
    assert list(binary.new_class[60:]) == ["", "new"]
    assert "'new'" in messages(binary, "unknown-class")
