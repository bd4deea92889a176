"""What the result says about how an ensemble's members were searched."""

import pytest

from tests.samples import table, tune

MEMBERS = [{"name": "ridge", "space": {"alpha": [1, 10]}}, {"name": "knn", "space": {"n_neighbors": [3, 5]}}]
SEARCHED_FINAL_MODEL = {"name": "ridge", "space": {"alpha": {"low": 0.1, "high": 10.0}}}


@pytest.mark.parametrize(
    ("ensemble", "trials", "expected"),
    [
        ({"name": "voting"}, 5, "every point of the space"),
        ({"name": "voting"}, 3, "random"),
        ({"name": "stacking", "final": SEARCHED_FINAL_MODEL}, 5, "random"),
    ],
    ids=["all-points", "too-few-trials", "searched-final-model"],
)
def test_a_strategy_is_named_only_if_one_chose_points(ensemble, trials, expected):
    result = tune(table("regression"), trials=trials, model={**ensemble, "members": MEMBERS})
    assert result.assumed["search"] == expected
