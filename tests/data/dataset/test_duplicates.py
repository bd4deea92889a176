"""Duplicate rows: copies stay on one side of every split, and natural ones are left alone."""

import numpy as np
import pandas as pd
import pytest

from tests.data.dataset.tables import messages, table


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
    assert "stay on the same side" in messages(dataset, "repeated-rows")


def test_copies_join_the_groups_that_they_span(load):
    frame = table(g=np.arange(60) // 2)
    frame.loc[2, ["x", "z", "y"]] = frame.loc[1, ["x", "z", "y"]]
    assert list(load(frame, split={"group": "g"}).rows.group[:6]) == [0, 0, 0, 0, 1, 1]


def test_copies_do_not_fuse_most_groups_into_one(load):
    frame = table(200, g=np.arange(200) // 20)
    frame.loc[::20, ["x", "z", "y"]] = 0
    dataset = load(frame, split={"group": "g"})
    assert list(dataset.rows.group) == list(frame["g"])
    assert "link most of the groups" in messages(dataset, "copies-across-splits")


def test_natural_repeats_are_left_alone(load):
    generator = np.random.default_rng(0)
    frame = table(500, x=generator.integers(5, size=500), z=generator.integers(8, size=500))
    dataset = load(frame)
    assert dataset.rows.group is None
    assert "separate observations would repeat as often" in messages(dataset, "repeated-rows")
    assert len(set(load(frame, duplicates="group").rows.group)) == 40


def test_other_policies_for_copies(load):
    frame = twice(table(t=range(60)))
    assert list(load(frame, duplicates="drop").row_numbers) == list(range(60))
    assert load(frame, split={"time": "t"}).rows.group is None
    for keys in ({"duplicates": "keep"}, {"cv": {"strategy": "loo"}}):
        assert load(frame, **keys).rows.group is None
        assert messages(load(frame, **keys), "copies-across-splits")
