"""`tune` on single models, from a table to its result."""

import numpy as np
import pandas as pd
import pytest

import mlrun
from mlrun.core.errors import ConfigError


@pytest.fixture
def tune(tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(300, 4)), columns=list("abcd"))
    frame["y"] = 2 * frame.a + frame.b + random.normal(size=300)
    numbers = iter(range(100))

    def run(model, **search):
        config = {"data": {"target": "y"}, "model": model, "search": search}
        return mlrun.tune(config, data=frame, out=tmp_path / str(next(numbers)))

    return run


def codes(result):
    return {finding.code for finding in result.findings}


@pytest.mark.parametrize("strategy", ["grid", "random", "bayesian", "evolutionary", "coarse_to_fine"])
def test_trials_cap_a_search_over_several_models(tune, strategy):
    result = tune(["ridge", "lightgbm"], strategy=strategy, trials=12)
    assert 8 <= len(result.candidates) <= 12
    assert {candidate.model for candidate in result.candidates} == {"ridge", "lightgbm"}
    assert result.best.model == "ridge"
    assert result.optimistic


def test_what_params_pins_is_not_searched(tune):
    result = tune({"name": "lightgbm", "params": {"num_leaves": 5, "learning_rate": 0.2}}, trials=6)
    assert {(each.params["num_leaves"], each.params["learning_rate"]) for each in result.candidates} == {(5, 0.2)}
    assert len({each.params["reg_lambda"] for each in result.candidates}) > 1


def test_steps_and_their_options_are_searched(tune):
    space = {"preprocessing.select": ["none", "anova"], "preprocessing.select.k": [1, 2]}
    result = tune({"name": "linear", "space": space}, strategy="grid")
    assert len(result.candidates) == 3
    assert result.best.preprocessing["select"] == {"name": "anova", "k": 2}


def test_one_se_takes_the_simplest_candidate_within_a_standard_error(tune):
    model = {"name": "lasso", "space": {"alpha": [0.001, 0.01, 0.05, 0.1, 0.2, 0.5, 1.0]}}
    result = tune(model, strategy="grid", select="one_se")
    best = min((each.cv["rmse"] for each in result.candidates), key=lambda scores: scores.mean)
    close = [each for each in result.candidates if each.cv["rmse"].mean <= best.mean + best.std / 5**0.5]
    assert result.best.params["alpha"] == max(each.params["alpha"] for each in close)
    assert result.best.cv["rmse"].mean > best.mean


def test_a_winner_on_the_edge_is_reported(tune):
    assert "edge-of-space" in codes(tune({"name": "lasso", "space": {"alpha": [0.5, 1, 2]}}, strategy="grid"))
    assert "edge-of-space" not in codes(tune({"name": "knn", "space": {"n_neighbors": [1, 8, 150]}}, strategy="grid"))


def test_racing_prunes_without_scores_and_keeps_the_winner(tune):
    model = {"name": "decision_tree", "space": {"min_samples_leaf": [8, 4, 12, 2, 16, 20, 24, 28, 60, 80, 100, 120]}}
    raced, full = tune(model, strategy="grid", racing=True), tune(model, strategy="grid")
    pruned = [each for each in raced.candidates if each.status == "pruned"]
    assert pruned and all(each.cv == {} for each in pruned)
    assert all(each.status == "complete" for each in full.candidates)
    assert (raced.best.params, raced.best.cv) == (full.best.params, full.best.cv)


@pytest.mark.parametrize(
    ("space", "said"),
    [
        ({"alpah": [1, 2]}, "alpha"),
        ({"preprocessing.scale": ["standard", "robsut"]}, "robust"),
        ({"alpha": {"low": 1, "high": 1_000_000_000}}, "1,000,000,000 points"),
    ],
)
def test_a_bad_space_is_refused_before_any_fit(tune, space, said):
    with pytest.raises(ConfigError, match=said):
        tune({"name": "ridge", "space": space}, strategy="grid")


@pytest.mark.parametrize(
    ("target", "settings", "uses"),
    [
        ("x0 / x1", {}, "all later"),
        ("x0 > 1", {}, "one"),
        ("x0 / x1", {"preprocessing": {"polynomial": "none"}}, "none"),
        ("x0 / x1", {"params": {"monotone_constraints": {"x0": 1}}}, "none"),
    ],
)
def test_a_boosters_own_search_keeps_ratios_only_where_they_help(target, settings, uses, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(0.5, 1.5, (300, 3))).add_prefix("x")
    frame["y"] = frame.eval(target) + rng.normal(size=300) / 50
    config = {"data": {"target": "y"}, "model": {"name": "lightgbm", **settings}, "search": {"trials": 6}}
    result = mlrun.tune(config, data=frame, jobs=1)
    with_ratios = ["ratios" in each.searched.values() for each in result.candidates]
    assert with_ratios[:5] == [False, False, uses != "none", uses == "all later", uses == "all later"]
    assert mlrun.fit(f"{result.run}/best.yaml", data=frame).headline == pytest.approx(result.headline)
