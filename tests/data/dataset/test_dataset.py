"""From a file and a config to rows, task and schema."""

import numpy as np
import pandas as pd
import pytest

from mlrun.config.settings import Config, Data
from mlrun.core.errors import ConfigError, DataError
from mlrun.data.dataset.hashing import hash_rows
from mlrun.data.dataset.loading import load_dataset


def table(rows=60, seed=0, **columns):
    generator = np.random.default_rng(seed)
    basis = {"x": generator.normal(size=rows), "z": generator.normal(size=rows), "y": generator.integers(2, size=rows)}
    return pd.DataFrame(basis | {name: np.resize(values, rows) for name, values in columns.items()})


def said(dataset, code):
    return " ".join(finding.message for finding in dataset.findings if finding.code == code)


def test_rows_hold_the_file(load):
    frame = table(colour=["red", "Blue", "green", None], x=[1.5, np.inf, 0.1, 7, 3])
    dataset = load(frame)
    values = dataset.rows.values
    assert values.dtype == np.float64 and values.flags.c_contiguous
    assert dataset.rows.features[2].levels == ("Blue", "green", "red")
    np.testing.assert_array_equal(values[:4, [0, 2]], [[1.5, 2], [np.nan, 0], [0.1, 1], [7, np.nan]])
    np.testing.assert_array_equal(values[:, 1], frame["z"])
    assert "'x'" in said(dataset, "infinite-values")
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
    ("labels", "keys", "classes"),
    [
        (range(30), {}, ()),
        ([0.5, 1.5, 2.5], {}, ()),
        ([1, 2, 3], {"task": "regression"}, ()),
        (range(1, 7), {}, tuple("123456")),
        (range(12), {"task": "classification"}, tuple(map(str, range(12)))),
        (["1.0", "0.0", "0.0", "1"], {}, ("0.0", "1.0")),
        (["007", "NA", "-1"], {}, ("-1", "007", "NA")),
        (["stage 10", "stage 2", "stage 1"], {}, ("stage 1", "stage 2", "stage 10")),
        (["Yes", "Yes", "yes", "No"], {}, ("No", "Yes")),
        (["yes", "yes", "no", "NA"], {}, ("no", "yes")),
        (["TRUE", "TRUE", "FALSE"], {}, ("FALSE", "TRUE")),
        ([-1, 1, 1], {}, ("-1", "1")),
        (["good", "good", "bad"], {}, ("good", "bad")),
        (["good", "good", "bad"], {"positive": "Good"}, ("bad", "good")),
        ([0, 1], {"positive": "0"}, ("1", "0")),
        (["lo", "hi", "mid"], {"types": {"y": ["lo", "mid", "hi"]}}, ("lo", "mid", "hi")),
    ],
)
def test_task_and_classes(load, labels, keys, classes):
    dataset = load(table(y=list(labels)), **keys)
    assert (dataset.task.name, dataset.task.classes) == ("classification" if classes else "regression", classes)
    assert dataset.task.name in dataset.assumed["task"]
    if len(classes) == 2:
        assert f"'{classes[1]}'" in dataset.assumed["task"]


@pytest.mark.parametrize("pattern", [[0, 0, 1], [0, 1]])
def test_binary_codes_do_not_depend_on_the_labels(load, pattern):
    for names in (["NonCardiac", "Cardiac"], ["a", "b"], ["0", "1"]):
        assert list(load(table(y=np.array(names)[pattern])).rows.y) == list(np.resize(pattern, 60))


@pytest.mark.parametrize("labels", [[1.5, np.nan, np.inf, 2.5], [0, np.nan, -np.inf, 1], ["a", None, "?", "b"]])
def test_rows_without_a_target_are_left_out_and_counted(load, labels):
    dataset = load(table(y=labels))
    assert (len(dataset.rows), dataset.file_rows, list(dataset.row_numbers[:3])) == (30, 60, [0, 3, 4])
    assert len(set(dataset.rows.y)) == 2
    assert "30 rows" in said(dataset, "missing-target")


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


def test_identifiers_and_constants_are_left_out_and_named(load):
    shuffled = np.random.default_rng(0).permutation(60)
    left_out = {"code": [f"A-{n}" for n in shuffled], "n": range(1, 61), "CustomerID": shuffled * 977}
    kept = {"year": range(1950, 2010), "income": shuffled * 977, "dose": np.arange(60) / 7, "flag": [1, np.nan]}
    frame = table(**left_out, **kept, same=["k"], empty=[np.nan])
    dataset = load(frame)
    assert dataset.rows.names == ["x", "z", *kept]
    assert all(f"'{name}'" in said(dataset, "identifier-column") for name in left_out)
    assert "'same', 'empty'" in said(dataset, "constant-column")
    assert load(frame, features=["n", "x"]).rows.names == ["n", "x"]
    assert load(frame[["n", "y"]]).rows.names == ["n"]


def test_a_long_text_id_is_left_out_but_a_long_category_is_not(load):
    rows = 120_000
    frame = table(rows, key=[f"u{n}" for n in range(rows - 50)], shop=[f"s{n}" for n in range(rows // 2)]).round(4)
    dataset = load(frame)
    assert dataset.rows.names == ["x", "z", "shop"]
    assert "'key'" in said(dataset, "identifier-column")


def test_text_columns(load):
    dataset = load(table(note=[*(f"please ring about order {n} today" for n in range(59)), None]))
    assert dataset.schema.text_columns == ("note",)
    assert list(dataset.rows.text["note"][[0, -1]]) == ["please ring about order 0 today", ""]


def test_a_dropped_column_cannot_stop_the_reading(load):
    assert load(table(junk=[*range(59), "oops"]), drop=["junk"]).rows.names == ["x", "z"]


def test_structure_columns_are_not_features(load):
    frame = table(w=[1, 2.5], g=["p", "q", "r", None], f=[10, 20, 30], s=["fit", "fit", "Test"])
    split = {"group": "g", "column": {"name": "s", "test": "test"}}
    dataset = load(frame, weight="w", split=split, cv={"fold_column": "f"})
    assert dataset.rows.names == ["x", "z"]
    assert list(dataset.rows.weight[:2]) == [1, 2.5]
    assert list(dataset.rows.group[:8]) == [0, 1, 2, 3] * 2
    assert (list(dataset.given_test[:3]), list(dataset.given_folds[:3])) == ([False, False, True], [0, 1, -1])
    assert load(frame, weight="w", features=["x", "w"]).rows.names == ["x", "w"]


def test_long_numbers_are_different_groups(load):
    dataset = load(table(g=[str(10**18 + n) for n in range(6)]), split={"group": "g"})
    assert len(set(dataset.rows.group)) == 6


def test_time(load):
    dataset = load(table(t=["1970-01-02", "1970-01-03", None]), split={"time": "t"})
    assert (list(dataset.rows.time[:2]), len(dataset.rows), dataset.schema.time_is_date) == ([86400, 172800], 40, True)
    assert "20 rows" in said(dataset, "missing-time")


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
    assert (dataset.given_test.sum(), dataset.file_rows) == (2, 63)

    binary = load(training.assign(y=["c", "a"] * 30), test_path=test)
    assert (binary.task.kind, binary.given_test.sum()) == ("binary", 2)
    assert list(binary.new_class[60:]) == ["", "new"]
    assert "'new'" in said(binary, "unknown-class")


def test_the_hash_is_of_the_data_alone(load):
    assert load(table()).hash == load(table(), drop=["x"], target="z").hash != load(table(seed=1)).hash


def test_row_hashes_go_by_content(load):
    frame = table(colour=["red", "blue"], x=[0.0, np.nan, 2])
    grown = pd.concat([frame.replace({"x": {0.0: -0.0}}), table(5, 1, colour=["amber"])])[["colour", "y", "z", "x"]]
    hashes = hash_rows(load(frame).rows)
    assert len(set(hashes)) == 60
    np.testing.assert_array_equal(hash_rows(load(grown).rows)[:60], hashes)
    assert set(hashes).isdisjoint(hash_rows(load(frame.assign(y=1 - frame["y"])).rows))
    assert set(hashes).isdisjoint(hash_rows(load(frame.rename(columns={"x": "z", "z": "x"})).rows))


def twice(frame):
    return pd.concat([frame, frame], ignore_index=True)


@pytest.mark.parametrize(
    "frame",
    [
        table(200),
        table(200)[["x", "y"]],
        pd.DataFrame(np.random.default_rng(0).integers(2, size=(500, 11)), columns=[*"abcdefghij", "y"]),
    ],
)
def test_copies_of_a_row_share_a_group(load, frame):
    dataset = load(twice(frame).assign(id=range(2 * len(frame))))
    np.testing.assert_array_equal(*dataset.rows.group.reshape(2, -1))
    assert len(set(dataset.rows.group)) == len(frame.drop_duplicates())
    assert not dataset.repeats_are_natural


def test_copies_join_the_groups_that_they_span(load):
    frame = table(g=np.arange(60) // 2)
    frame.loc[2, ["x", "z", "y"]] = frame.loc[1, ["x", "z", "y"]]
    assert list(load(frame, split={"group": "g"}).rows.group[:6]) == [0, 0, 0, 0, 1, 1]


def test_copies_do_not_fuse_most_groups_into_one(load):
    frame = table(200, g=np.arange(200) // 20)
    frame.loc[::20, ["x", "z", "y"]] = 0
    dataset = load(frame, split={"group": "g"})
    assert list(dataset.rows.group) == list(frame["g"])
    assert "link most of the groups" in said(dataset, "copies-across-splits")


def test_natural_repeats_are_left_alone(load):
    generator = np.random.default_rng(0)
    frame = table(500, x=generator.integers(5, size=500), z=generator.integers(8, size=500))
    assert (load(frame).repeats_are_natural, load(frame).rows.group) == (True, None)
    assert len(set(load(frame, duplicates="group").rows.group)) == 40


def test_other_policies_for_copies(load):
    frame = twice(table(t=range(60)))
    assert list(load(frame, duplicates="drop").row_numbers) == list(range(60))
    assert load(frame, split={"time": "t"}).rows.group is None
    for keys in ({"duplicates": "keep"}, {"cv": {"strategy": "loo"}}):
        assert load(frame, **keys).rows.group is None
        assert said(load(frame, **keys), "copies-across-splits")
