"""Runs stored by earlier versions still open, and predict what they did then."""

import zipfile
from pathlib import Path

import pandas as pd
import pytest

import mlrun
from mlrun.store.finding import find_run
from tests.store.make_fixtures import FIXTURES, RUNS

each_run = pytest.mark.parametrize(
    "run", [FIXTURES / "format-1" / name for name in RUNS], ids=lambda run: f"{run.parent.name}/{run.name}"
)


@each_run
def test_a_stored_run_predicts_as_it_did(run, tmp_path):
    mlrun.predict(run, data=run.parent / "data.csv", output=tmp_path / "now.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "now.csv"), pd.read_csv(run.with_suffix(".csv")), rtol=1e-6)


@each_run
def test_a_stored_run_is_evaluated_as_it_was(run):
    result = find_run(run).result
    assert mlrun.evaluate(run).metrics[result.metric].value == pytest.approx(result.headline[result.metric])


@each_run
def test_a_stored_run_holds_no_absolute_path(run):
    with zipfile.ZipFile(run / "model.zip") as model:
        parts = [*map(model.read, model.namelist()), *map(Path.read_bytes, run.iterdir())]
    for folder in (FIXTURES, Path.home() / "x", Path("/tmp/x")):
        assert not any(f"{folder.parent}/".encode() in part for part in parts)
