"""`auto` under a time limit, on a simulated clock."""

import pytest

from mlrun.run.findings import training_findings
from tests.engine.simulation import Simulation

FIRST_TIER = ["ridge", "lightgbm", "gaussian_process"]


def labels(simulation):
    return [trial.label for trial in simulation.trials]


def codes(trained):
    return {finding.code for finding in trained.findings}


def test_with_time_enough_fit_runs_the_portfolio_tier_by_tier():
    simulation = Simulation("auto", time_limit=1000, cost=lambda task: 1)
    trained = simulation.train(tunes=False)
    assert labels(simulation)[:5] == [*FIRST_TIER, "lightgbm_random", "extra_trees"]
    assert set(labels(simulation)[5:]) == {"catboost", "mlp", "gaussian_process_unmixed", "lightgbm_shallow", "auto"}
    assert {trial.status for trial in simulation.trials} == {"complete"}
    assert not trained.findings


def test_a_slow_first_booster_leaves_out_the_slower_one_and_says_so():
    simulation = Simulation("auto", time_limit=40, cost=lambda task: 10 if task.candidate.chooses_rounds else 0.01)
    findings = simulation.train(tunes=False, then=training_findings)
    assert "catboost" not in labels(simulation)
    [warning] = [finding for finding in findings if finding.level == "warning"]
    assert "no time for" in warning.message
    assert "catboost" in warning.message
    assert labels(simulation)[-1] == "auto"
    assert simulation.now <= 40


def test_what_the_limit_cuts_off_has_no_score_and_no_weight():
    simulation = Simulation("auto", 30, cost=lambda task: 100 if task.candidate.model.name == "extra_trees" else 1)
    trained = simulation.train(tunes=False)
    [forest] = [trial for trial in simulation.trials if trial.label == "extra_trees"]
    assert (forest.status, forest.hit_time_limit, forest.cv) == ("timeout", True, {})
    assert "extra_trees" not in {member.label for member in trained.winner.members}
    assert simulation.now == pytest.approx(30)


def test_when_nothing_finishes_the_run_holds_the_baseline():
    simulation = Simulation("auto", 5, cost=lambda task: 0 if task.candidate.model.name == "baseline" else 100)
    trained = simulation.train(tunes=False)
    assert trained.winner.label == "baseline"
    assert codes(trained) == {"no-model-in-time"}


def test_tune_spends_the_time_after_the_portfolio_on_searching_its_members():
    simulation = Simulation("auto", time_limit=70, cost=lambda task: 1)
    trained = simulation.train()
    assert labels(simulation)[:3] == FIRST_TIER
    searched = [trial for trial in simulation.trials if trial.searched and trial.status == "complete"]
    assert len(searched) >= 4
    assert trained.winner.label == "auto"
    assert 60 < simulation.now <= 70 + 1e-6


def test_time_is_kept_for_the_members_final_fits():
    simulation = Simulation({"name": "auto", "options": {"max_cost": 2}}, time_limit=70, cost=lambda task: 1)
    simulation.train()
    assert any(task.split.valid is None for task in simulation.tasks)
    assert not simulation.trainer.final_fits.fell_back
    assert simulation.now <= 70


def test_the_folds_models_stand_in_for_a_members_final_fit_that_runs_out_of_time():
    model = {"name": "auto", "members": ["ridge"]}
    simulation = Simulation(model, time_limit=20, cost=lambda task: 100 if task.split.valid is None else 1)
    [ridge] = simulation.train(tunes=False).learner.members
    assert len(ridge.members) == 3
    assert simulation.trainer.final_fits.fell_back
    assert simulation.now == pytest.approx(20)
