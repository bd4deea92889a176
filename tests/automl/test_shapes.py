"""Which members `auto` takes for tables of awkward shapes."""

import numpy as np
import pandas as pd
import pytest

import mlrun
from mlrun.automl.portfolio import FIRST_BOOSTER, PORTFOLIO
from mlrun.core.rows import Feature
from mlrun.core.task import Task
from mlrun.models.declaration import Problem


def shape(rows, columns, classes=2):
    task = Task("classification", tuple(map(str, range(classes))))
    return Problem(task, rows, tuple(Feature(f"x{at}") for at in range(columns)))


@pytest.mark.parametrize(
    ("problem", "is_boosted"),
    [
        (shape(2_000_000, 200), True),
        (shape(8000, 10, 50), True),
        (shape(500, 30, 19), True),
        (shape(8000, 10, 200), False),
    ],
)
def test_the_booster_gives_way_only_to_many_classes_of_few_rows(problem, is_boosted):
    essential = [row.model for row in PORTFOLIO if row.applies(problem) and row.is_essential(problem)]
    assert essential == [FIRST_BOOSTER if is_boosted else "lda"]


@pytest.mark.parametrize(
    ("problem", "is_screened"), [(shape(240, 2000), True), (shape(4000, 2000), True), (shape(12_000, 2000), False)]
)
def test_on_a_wide_table_only_a_linear_model_and_a_booster_see_every_column(problem, is_screened):
    entries = [row.entry_for(problem) for row in PORTFOLIO if row.applies(problem)]
    unscreened = [entry.label or entry.name for entry in entries if entry.preprocessing.select.name == "none"]
    assert unscreened == ["logistic", "lightgbm"] if is_screened else len(unscreened) == len(entries)


def test_many_small_classes_get_a_cheap_model_and_a_warning(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Keeps the test short.
    monkeypatch.setattr("mlrun.automl.selection._MAX_SECONDS_FOR_FIT", 0.5)
    random = np.random.default_rng(0)
    target = np.arange(3600) % 600
    values = random.normal(size=(600, 8))[target] + random.normal(size=(3600, 8)) / 10
    frame = pd.DataFrame(values).add_prefix("x").assign(y=np.char.add("c", target.astype(str)))
    config = {"data": {"target": "y"}, "cv": {"folds": 2}, "metrics": ["accuracy"]}
    result = mlrun.fit(config, data=frame)
    assert result.headline["accuracy"] > 0.95
    assert "booster-left-out" in {finding.code for finding in result.findings}
