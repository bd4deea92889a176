"""A reopened run gets the rows that it was fitted on, or a stop."""

import pytest

import mlrun
from mlrun.core.errors import StoredRunError
from mlrun.data.types import detection


def test_data_that_an_earlier_release_read_differently_stops(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"0{row % 4}:30:00,{row % 7},{row * 7 % 11}.5\n" for row in range(60))
    (tmp_path / "data.csv").write_text(f"start,x,y\n{rows}")
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(detection, "_DETECTORS", ())
        result = mlrun.fit({"data": {"path": "data.csv", "target": "y"}, "model": "ridge"})
    with pytest.raises(StoredRunError, match=r"reads the data of .* differently"):
        mlrun.explain(result)
