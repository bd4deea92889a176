"""A stored run whose file is read differently than it was gets its own rows, or else stops."""

import numpy as np
import pandas as pd
import pytest

import mlrun
from mlrun.core.errors import StoredRunError, UsageError
from mlrun.data.types import ambiguity, centuries, detection, inference
from mlrun.run import experiment


@pytest.fixture
def search(tmp_path, monkeypatch):
    """A search on births with two-digit years, and on a category."""
    born = pd.date_range("1950-03-14", periods=60, freq="45D").strftime("%m/%d/%y")
    notes = [f"note {row % 4}" for row in range(60)]
    frame = pd.DataFrame({"born": born, "note": notes, "y": np.random.default_rng(0).normal(size=60)})
    frame.to_csv(tmp_path / "data.csv", index=False)
    config = {"data": {"path": tmp_path / "data.csv", "target": "y"}, "model": "ridge", "search": {"trials": 2}}
    monkeypatch.setattr(centuries, "this_year", lambda: 2026)
    return mlrun.tune(config, out=tmp_path / "run")


def refuse(*arguments):
    raise UsageError("The century is ambiguous.")


@pytest.mark.parametrize(
    "change",
    [
        (centuries, "this_year", lambda: 2070),
        (inference, "is_free_text", lambda cells: True),
        (ambiguity, "choose_last_year", refuse),
    ],
)
def test_a_run_is_reopened_with_its_own_formats(search, tmp_path, monkeypatch, change):
    importances = mlrun.explain(search).importances
    monkeypatch.setattr(*change)
    assert mlrun.explain(search).importances == importances
    longer = mlrun.tune(resume=search, out=tmp_path / "longer")
    assert longer.test == search.test
    assert mlrun.explain(longer).importances == importances


def test_a_category_that_is_now_a_duration_keeps_its_levels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"0{row % 4}:30:00,{row % 7},{row * 7 % 11}.5\n" for row in range(60))
    (tmp_path / "data.csv").write_text(f"start,x,y\n{rows}")
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(detection, "_DETECTORS", (detection._detect_numbers,))
        result = mlrun.fit({"data": {"path": "data.csv", "target": "y"}, "model": "ridge"})
        importances = mlrun.explain(result).importances
    assert mlrun.explain(result).importances == importances
    assert "left out" not in str(mlrun.report(result).findings)


def test_a_run_stops_if_its_own_formats_give_other_rows(search, tmp_path, monkeypatch):
    monkeypatch.setattr(ambiguity, "century_shifts", lambda clock, last_year: 0)
    with pytest.raises(StoredRunError, match="read differently"):
        mlrun.explain(search)
    with pytest.raises(StoredRunError, match="read differently"):
        mlrun.tune(resume=search, out=tmp_path / "longer")
    assert not (tmp_path / "longer").exists()


def test_an_interrupted_extension_does_not_mix_two_readings(search, tmp_path, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(centuries, "this_year", lambda: 2070)
    monkeypatch.setattr(experiment, "_train_and_save", interrupt)
    with pytest.raises(KeyboardInterrupt):
        mlrun.tune(resume=search, out=tmp_path / "longer")
    with pytest.raises(UsageError, match="read differently"):
        mlrun.tune(resume=tmp_path / "longer")
