"""A stored run whose file is read differently than it was is not analysed or extended."""

import numpy as np
import pandas as pd
import pytest

import mlrun
from mlrun.core.errors import StoredRunError
from mlrun.data.types import centuries


def test_other_values_from_the_same_file_stop_what_reads_it_again(tmp_path, monkeypatch):
    born = pd.date_range("1950-03-14", periods=60, freq="45D").strftime("%m/%d/%y")
    frame = pd.DataFrame({"born": born, "y": np.random.default_rng(0).normal(size=60)})
    frame.to_csv(tmp_path / "data.csv", index=False)
    config = {"data": {"path": tmp_path / "data.csv", "target": "y"}, "model": "ridge", "search": {"trials": 2}}
    monkeypatch.setattr(centuries, "this_year", lambda: 2026)
    result = mlrun.tune(config, out=tmp_path / "run")
    predictions = mlrun.load(result).predict(frame)

    monkeypatch.setattr(centuries, "this_year", lambda: 2070)
    with pytest.raises(StoredRunError, match="read differently"):
        mlrun.explain(result)
    with pytest.raises(StoredRunError, match="read differently"):
        mlrun.tune(resume=result, out=tmp_path / "longer")
    assert not (tmp_path / "longer").exists()
    np.testing.assert_array_equal(mlrun.load(result).predict(frame), predictions)
