"""A reader gets from the engine to LightGBM's training call through two files."""

import traceback
from pathlib import Path

import lightgbm
import pytest

import mlrun.models
from tests.samples import table, tune

PACKAGE = Path(mlrun.models.__file__).parent


@pytest.mark.parametrize(
    "entry",
    [
        {"space": {"n_estimators": [2, 4]}},
        {"space": {"num_leaves": [3, 4]}},
        {"space": {"num_leaves": [3, 4]}, "options": {"early_stopping": True, "rescale": ["target"]}},
    ],
    ids=["path", "rounds chosen on the folds", "rounds chosen on a holdout"],
)
def test_only_the_boosters_own_files_are_on_the_stack(entry, monkeypatch):
    on_stack = set()
    update = lightgbm.Booster.update

    def note_the_stack(booster, **arguments):
        files = {Path(frame.filename) for frame in traceback.extract_stack()}
        on_stack.update(file.relative_to(PACKAGE).as_posix() for file in files if file.is_relative_to(PACKAGE))
        return update(booster, **arguments)

    monkeypatch.setattr(lightgbm.Booster, "update", note_the_stack)
    tune(table("regression"), model={"name": "lightgbm", **entry}, search={"strategy": "grid"})
    assert on_stack == {"boosters/booster.py", "boosters/lightgbm.py"}
