"""New rows are compared with the training rows."""

import numpy as np
import pytest

from mlrun.data.dataset.drift import DriftMonitor, profile_rows
from tests.data.dataset.tables import population


def drift_findings(profiled, *batches):
    watch = DriftMonitor(profile_rows(profiled))
    for rows in batches:
        watch.add(rows)
    return {finding.code: finding.message for finding in watch.findings()}


@pytest.mark.parametrize("rows", [1, 30, 100, 3000])
@pytest.mark.parametrize("training_rows", [40, 1000])
def test_the_same_population_does_not_drift(load, later, rows, training_rows):
    dataset = load(population(training_rows, 0))
    assert all(drift_findings(dataset.rows, later(dataset, population(rows, seed)).rows) == {} for seed in range(1, 5))


def test_drift_names_the_columns(load, later):
    dataset, frame = load(population(1000, 0)), population(300, 1)
    moved = later(dataset, frame.assign(x1=frame["x1"] + 1.5, x3=np.nan, city="a")).rows
    message = drift_findings(dataset.rows, moved.take(slice(150)), moved.take(slice(150, None)))["drift"]
    assert [name for name in dataset.rows.names if f"'{name}'" in message] == ["x1", "x3", "city"]


def test_unseen_levels_are_those_that_the_profiled_rows_lack(load, later):
    dataset = load(population(200, 0))
    profiled = dataset.rows.take(np.flatnonzero(dataset.rows.values[:, -1] != 2))
    new = later(dataset, population(5, 1).assign(city=["a", "c", "new", None, "c"])).rows
    assert drift_findings(profiled, new) == {
        "unseen-levels": "'city' has a level that training did not have in 3 rows."
    }
