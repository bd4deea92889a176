"""Columns that count up: row numbers, or measurements at even steps."""

import numpy as np
import pytest

from tests.data.dataset.tables import ROWS, stops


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
