"""Fixtures for the tests of datasets."""

import numpy as np
import pandas as pd
import pytest

from mlrun.data.dataset.new_rows import read_new_rows
from tests.data.dataset.tables import ROWS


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


@pytest.fixture
def later(saved):
    def later(dataset, contents, labelled=False, **options):
        return read_new_rows(saved(contents, "new.csv"), dataset.schema, dataset.task, labelled=labelled, **options)

    return later
