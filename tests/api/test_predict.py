"""A file of several batches, which are written while the next is predicted."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mlrun
from mlrun.core.errors import RunError
from mlrun.data.io.writing import TableWriter

ROWS = 300_000


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame({"x": np.random.default_rng(0).normal(size=ROWS)})
    table.to_csv("new.csv", index=False)
    return mlrun.fit({"data": {"target": "y"}, "model": "linear"}, data=table[:100].eval("y = 2 * x + 1")).run


@pytest.mark.parametrize("jobs", [1, 2])
def test_every_row_is_written_in_order(run, jobs):
    mlrun.predict(run, data="new.csv", output="out.csv", jobs=jobs)
    np.testing.assert_allclose(pd.read_csv("out.csv")["prediction"], 2 * pd.read_csv("new.csv")["x"] + 1, atol=1e-9)


def test_a_failure_in_the_last_batch_leaves_no_file(run, monkeypatch):
    sizes = []

    def fill_the_disk(_table, columns):
        sizes.append(len(columns["prediction"]))
        if sum(sizes) == ROWS:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(TableWriter, "write", fill_the_disk)
    with pytest.raises(RunError, match="No space left"):
        mlrun.predict(run, data="new.csv", output="out.csv", jobs=2)
    assert len(sizes) > 1
    assert not list(Path().glob("*out.csv*"))
