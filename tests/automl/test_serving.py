"""What `auto`'s saved model costs in use, and which models it is made of."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsRegressor

import mlrun
from mlrun.automl.portfolio import PORTFOLIO
from mlrun.automl.serving import ServingBudget
from mlrun.automl.serving_costs import ServingCost, serving_cost
from mlrun.core.errors import ConfigError
from mlrun.core.rows import Feature
from mlrun.core.task import Task
from mlrun.engine.cv.trials import Bag
from mlrun.models.declaration import Problem
from tests.samples import fit, noise, stored_predictions, tune

FOREST = {"name": "extra_trees", "params": {"n_estimators": 30}}


def curved(rows=400):
    frame = noise(rows, 4)
    return frame.assign(y=np.sin(2 * frame.x0) + frame.x1 + frame.pop("x3") / 3)


def auto(members, max_cost):
    return {"name": "auto", "members": members, "options": {"max_cost": max_cost}}


def file_size(result):
    return Path(result.run, "model.zip").stat().st_size


@pytest.mark.parametrize("seed", range(30))
def test_the_folds_models_never_take_an_ensemble_over_its_limit(seed):
    rng = np.random.default_rng(seed)
    costs = rng.lognormal(-3, 1.2, (6, 2))
    weights = rng.random(6) * (rng.random(6) < 0.7)
    varies = rng.random(6) < 0.8
    n_folds = int(rng.integers(2, 11))
    bags = ServingBudget(ServingCost(1, 1), [ServingCost(*each) for each in costs], varies).bags(weights, n_folds)
    counts = np.array([len(bags.get(member, ())) for member in range(6)])
    assert ((counts > 0) == (weights > 0)).all()
    assert (counts @ costs).max() <= 1 or counts.max() == 1
    assert counts[~varies].max(initial=0) <= 1
    for bag in bags.values():
        assert len(set(bag.folds)) == len(bag.folds) and set(bag.folds) <= set(range(n_folds))
        assert bag.has_final_fit or len(bag.folds) == n_folds


def test_a_cheap_member_keeps_its_folds_and_the_heavier_of_two_dear_ones_gets_what_is_left():
    budget = ServingBudget(ServingCost(100, 100), [ServingCost(1, 1), *[ServingCost(30, 1)] * 2], [True] * 3)
    assert budget.bags([0.2, 0.3, 0.5], 3) == {0: Bag(False, (0, 1, 2)), 1: Bag(), 2: Bag(True, (0,))}


@pytest.mark.parametrize("n_folds", [0, 3])
@pytest.mark.parametrize(
    ("forest_time", "params"), [(60, {}), (100, {"n_estimators": 30}), (900, {"n_estimators": 20})]
)
def test_a_forest_gives_up_to_half_its_trees_to_meet_the_limit(forest_time, params, n_folds):
    costs = [ServingCost(25, 1), ServingCost(forest_time, 1)]
    budget = ServingBudget(ServingCost(100, 100), costs, [False, True], tree_counts={1: 40})
    assert budget.bags([0.5, 0.5], n_folds) == {0: Bag(), 1: Bag(changed_params=params)}


def test_a_forest_over_the_limit_predicts_as_a_plain_one_of_half_the_trees():
    frame = curved()
    whole, half = ({"name": "extra_trees", "params": {"n_estimators": count}} for count in (100, 50))
    thinned, plain = (mlrun.load(fit(frame, model=model).run).predict(frame) for model in (auto([whole], 1), half))
    np.testing.assert_allclose(thinned.prediction, plain.prediction)


@pytest.mark.parametrize(("max_cost", "final_fit_weight"), [(1000, 0), (1, 1)], ids=["folds", "final fit"])
def test_a_member_predicts_as_the_plain_models_that_it_saves(max_cost, final_fit_weight):
    frame = curved(100)
    result = fit(
        frame, model=auto([{"name": "knn", "params": {"n_neighbors": 3}}], max_cost), preprocessing={"scale": "none"}
    )
    folds = stored_predictions(result, "development").set_index("row").fold
    features = frame.drop(columns="y")

    def plain(rows):
        return KNeighborsRegressor(3).fit(features.loc[rows], frame.y[rows]).predict(features)

    of_folds = [plain(folds.index[folds != fold]) for fold in sorted(folds.unique())]
    expected = (2.5 * plain(folds.index) + sum(of_folds)) / 5.5 if final_fit_weight else np.mean(of_folds, axis=0)
    np.testing.assert_allclose(mlrun.load(result.run).predict(frame).prediction, expected)


def test_a_lower_limit_gives_a_smaller_file_and_keeps_the_member_that_matters():
    cheap, dear = (fit(curved(), model=auto(["ridge", FOREST], max_cost)) for max_cost in (1, 1000))
    assert "extra_trees" in {member.label for member in cheap.best.members}
    assert file_size(cheap) < 0.6 * file_size(dear)


@pytest.mark.parametrize(
    "model",
    [
        FOREST,
        {"name": "lightgbm", "params": {"n_estimators": 200, "num_leaves": 15}},
        {"name": "catboost", "params": {"iterations": 200, "depth": 6}},
        {"name": "gaussian_process", "params": {"expert_rows": 300, "steps": 1}},
    ],
    ids=lambda model: model["name"],
)
def test_a_models_size_is_estimated_to_within_a_factor_of_two(model):
    frame = noise(1250, 20)
    result = fit(frame.assign(y=frame.x0 + frame.x1**2), model=model, cv={"strategy": "none"})
    problem = Problem(Task("regression"), 1000, (Feature("x"),) * 20)
    assert 0.5 < serving_cost(model["name"], model["params"], 20, problem).size_bytes / file_size(result) < 2


@pytest.mark.parametrize("task", [Task("regression"), Task("classification", ("a", "b"))], ids=["values", "classes"])
@pytest.mark.parametrize("rows", [2000, 9000, 25_000, 200_000])
def test_the_portfolios_forest_stays_under_half_the_size_limit(task, rows):
    problem = Problem(task, rows, (Feature("x"),))
    forests = [row.entry_for(problem) for row in PORTFOLIO if row.model == "extra_trees"]
    assert forests
    for forest in forests:
        assert serving_cost("extra_trees", forest.params, 1, problem).size_bytes < 10e6


def test_fit_makes_the_same_model_from_the_best_config_of_a_tune():
    frame = curved()
    tuned = tune(frame, model={"name": "auto", "members": ["ridge", FOREST]}, search={"trials": 3})
    again = mlrun.fit(Path(tuned.run, "best.yaml"), data=frame)
    by_default = fit(frame, model={"name": "auto", "members": ["ridge", FOREST]})
    assert again.headline == tuned.headline != by_default.headline


@pytest.mark.parametrize("options", [{"max_cost": 0}, {"max_cost": "low"}, {"max_costs": 3}], ids=str)
def test_a_bad_limit_is_refused(options):
    with pytest.raises(ConfigError, match="max_cost"):
        fit(curved(50), model={"name": "auto", "options": options})


def test_a_cheap_member_that_is_always_refitted_keeps_its_folds_too():
    budget = ServingBudget(ServingCost(100, 100), [ServingCost(1, 1)] * 2, [True] * 2, always_refitted=[1])
    assert budget.bags([0.5, 0.5], 3) == {0: Bag(False, (0, 1, 2)), 1: Bag(True, (0, 1, 2))}
