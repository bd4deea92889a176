"""Recipe keys are part of the run format: a stored search is extended by looking its fits up under them."""

import pytest

from mlrun.pipeline import stage_keys
from mlrun.pipeline.stage_keys import stage_key
from tests.pipeline import tables
from tests.pipeline.tables import BINARY, BOOSTER, DENSE, LINEAR, REGRESSION


@pytest.mark.parametrize(
    ("model", "task", "steps", "key"),
    [
        (LINEAR, BINARY, {}, "dbbf2530ba8e5c8c"),
        (BOOSTER, BINARY, {"polynomial": "ratios", "balance": "weights"}, "ce01288f65c36b1d"),
        (DENSE, BINARY, {"impute": "knn", "encode": "target", "balance": "smote"}, "f97d323ee22586ba"),
        (DENSE, BINARY, {"impute": "interpolate", "select": "anova", "outliers": "clip"}, "c7a80238d0016cce"),
        (LINEAR, REGRESSION, {"polynomial": 2, "reduce": "pca", "target_transform": "log"}, "2533e5627b2d510c"),
    ],
)
def test_a_recipe_keeps_the_key_that_stored_searches_know_it_by(model, task, steps, key, monkeypatch):
    # Format 1 split words by another rule, so its fits on this table, which has text, must not be found.
    assert tables.recipe_for(tables.mixed(task), model, task, **steps).key != key
    monkeypatch.setitem(stage_keys._LABEL_OF, "text.tfidf", "mlrun.pipeline.steps.text")
    assert tables.recipe_for(tables.mixed(task), model, task, **steps).key == key


def test_a_new_step_is_keyed_by_its_kind_and_name():
    assert stage_key("outliers", "newly_added") == ["outliers", "newly_added"]
