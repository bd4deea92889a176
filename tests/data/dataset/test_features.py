"""Which columns become features."""

import numpy as np
import pytest

from tests.data.dataset.tables import messages, table


def test_identifiers_and_constants_are_left_out_and_named(load):
    shuffled = np.random.default_rng(0).permutation(60)
    left_out = {"code": [f"A-{n}" for n in shuffled], "n": range(1, 61), "CustomerID": shuffled * 977}
    kept = {"year": range(1950, 2010), "income": shuffled * 977, "dose": np.arange(60) / 7, "flag": [1, np.nan]}
    frame = table(**left_out, **kept, same=["k"], empty=[np.nan])
    dataset = load(frame)
    assert dataset.rows.names == ["x", "z", *kept]
    assert all(f"'{name}'" in messages(dataset, "identifier-column") for name in left_out)
    assert "'same', 'empty'" in messages(dataset, "constant-column")
    assert load(frame, features=["n", "x"]).rows.names == ["n", "x"]
    assert load(frame[["n", "y"]]).rows.names == ["n"]


def test_a_long_text_id_is_left_out_but_a_long_category_is_not(load):
    rows = 120_000
    frame = table(rows, key=[f"u{n}" for n in range(rows - 50)], shop=[f"s{n}" for n in range(rows // 2)]).round(4)
    dataset = load(frame)
    assert dataset.rows.names == ["x", "z", "shop"]
    assert "'key'" in messages(dataset, "identifier-column")


def test_text_columns(load):
    dataset = load(table(note=[*(f"please ring about order {n} today" for n in range(59)), None]))
    assert dataset.schema.text_columns == ("note",)
    assert list(dataset.rows.text["note"][[0, -1]]) == ["please ring about order 0 today", ""]


def test_structure_columns_are_not_features(load):
    frame = table(w=[1, 2.5], g=["p", "q", "r", None], f=[10, 20, 30], s=["fit", "fit", "Test"])
    split = {"group": "g", "column": {"name": "s", "test": "test"}}
    dataset = load(frame, weight="w", split=split, cv={"fold_column": "f"})
    assert dataset.rows.names == ["x", "z"]
    assert list(dataset.rows.weight[:2]) == [1, 2.5]
    assert list(dataset.rows.group[:8]) == [0, 1, 2, 3] * 2
    assert (list(dataset.given_test[:3]), list(dataset.given_folds[:3])) == ([False, False, True], [0, 1, -1])
    assert load(frame, weight="w", features=["x", "w"]).rows.names == ["x", "w"]


@pytest.mark.parametrize(
    ("keys", "inputs"),
    [({"drop": "a, B"}, ["c", "a,c"]), ({"features": "b,a"}, ["b", "a"]), ({"drop": "a,c"}, ["a", "b", "c"])],
)
def test_commas_part_configured_columns_unless_one_has_that_name(load, keys, inputs):
    dataset = load('a,b,c,"a,c",y\n1.5,2.5,3.5,4.5,p\n0.5,7.5,1.5,2.5,q\n2.5,1.5,0.5,9.5,p\n', **keys)
    assert dataset.schema.inputs == inputs
