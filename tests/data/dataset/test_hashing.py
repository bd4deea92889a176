"""Hashes of files and of rows."""

import numpy as np
import pandas as pd

from mlrun.data.dataset.hashing import hash_rows
from tests.data.dataset.tables import table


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
