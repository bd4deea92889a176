"""The time limit's arithmetic, and the final fit under it, on a clock that the tests drive."""

import math

import pytest

from mlrun.engine.budget import UNLIMITED, Budget, CostModel
from mlrun.engine.exec.tasks import DataSplit
from tests.engine.simulation import Simulation

FIVE_FOLDS_ON_TWO_CORES = CostModel(n_folds=5, parallel_fits=2, test_size_in_folds=1.0)


class FakeClock:
    now = 0.0

    def __call__(self):
        return self.now


def test_a_run_counts_from_the_start_of_the_command_and_keeps_time_for_saving():
    small, large = (Budget.for_run(60, 1000, n_rows, 2, clock=lambda: 1010) for n_rows in (100, 10**6))
    assert 47 < large.seconds_left < small.seconds_left < 50


def test_without_a_limit_every_part_is_unlimited():
    budget = Budget.for_run(None, 0, 100, 2)
    parts = [budget.for_next_of(3), budget.for_members(), budget.before_refit(), budget.for_final_fit([1.0])]
    assert [part.seconds_left for part in parts] == [math.inf] * 4
    assert UNLIMITED.early_stopping_seconds(FIVE_FOLDS_ON_TWO_CORES) == math.inf


def test_what_a_stage_leaves_goes_to_the_next():
    clock = FakeClock()
    budget = Budget(90, clock)
    assert budget.for_next_of(3).seconds_left == pytest.approx(30)
    clock.now = 10
    assert budget.for_next_of(2).seconds_left == pytest.approx(40)
    clock.now = 95
    assert budget.for_next_of(1).seconds_left == 0


def test_a_last_odd_fold_leaves_a_core_idle():
    assert FIVE_FOLDS_ON_TWO_CORES.wall_seconds(10) == 6


def test_only_a_model_with_nothing_to_fall_back_on_may_end_late():
    spent = Budget(10, lambda: 10)
    assert spent.for_final_fit([]).seconds_left == 0
    assert spent.for_final_fit([2.0]).seconds_left > 2


def test_a_search_stops_in_time_for_the_final_fit():
    model = {"name": "decision_tree", "space": {"max_depth": {"low": 1, "high": 60}}}
    simulation = Simulation(model, time_limit=20, search={"exact": True})
    simulation.train()
    assert simulation.tasks[-1].split.valid is None
    assert not simulation.trainer.final_fits.fell_back
    assert 15 < simulation.now <= 20


def test_a_search_stops_in_time_to_rescore_an_approximate_winner():
    space = {"max_depth": [2, 3, 30], "min_samples_leaf": {"low": 1, "high": 20}}
    simulation = Simulation({"name": "decision_tree", "space": space}, time_limit=20, search={"strategy": "grid"})
    winner = simulation.train().winner
    assert any(trial.approximate for trial in simulation.trials)
    assert not winner.approximate
    assert not simulation.trainer.final_fits.fell_back
    assert simulation.now <= 20


def slow_on_all_rows(task):
    return 100 if task.split.valid is None else 1


def test_the_models_of_the_folds_stand_in_for_a_final_fit_that_runs_out_of_time():
    simulation = Simulation("ridge", time_limit=20, cost=slow_on_all_rows)
    trained = simulation.train(tunes=False)
    assert simulation.trainer.final_fits.fell_back
    assert trained.learner.feature_count == 3
    assert simulation.now == pytest.approx(20)


def test_nothing_stands_in_for_a_refit_that_runs_out_of_time():
    simulation = Simulation("ridge", time_limit=20, cost=lambda task: 100 if task.split.name == "all" else 1)

    def refit(trainer, trained):
        return trainer.final_fits.refit(trained.winner, DataSplit("all", slice(None)), simulation.budget)

    assert simulation.train(tunes=False, then=refit) is None
