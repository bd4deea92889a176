"""A booster's built-in search under a time limit. A quick trial takes 3 simulated seconds, and a refined one more."""

import pytest

from tests.engine.simulation import Simulation

QUICK_RATE = 0.1


def search(time_limit):
    simulation = Simulation("lightgbm", time_limit)
    simulation.train()
    return simulation


def rates(simulation):
    return [trial.candidate.setting.params["learning_rate"] for trial in simulation.trials]


@pytest.fixture(scope="module")
def one_minute():
    return search(60)


def test_it_uses_the_time_and_ends_with_a_final_fit(one_minute):
    assert 50 < one_minute.now <= 60
    assert one_minute.tasks[-1].split.valid is None
    assert not one_minute.trainer.final_fits.fell_back


def test_it_tries_ratios_second_and_keeps_time_to_refine_its_best_trial(one_minute):
    assert "ratios" in one_minute.trials[1].searched.values()
    refined = [trial for trial, rate in zip(one_minute.trials, rates(one_minute), strict=True) if rate < QUICK_RATE]
    assert refined[0].status == "complete"
    best_before = min(one_minute.trials[: refined[0].id], key=lambda trial: trial.rank)
    assert refined[0].searched == best_before.searched


def test_early_stopping_leaves_time_for_the_other_folds_and_the_final_fit(one_minute):
    assert 0 < one_minute.tasks[0].early_stopping_seconds < 60 / 4


def test_the_same_clock_gives_the_same_search(one_minute):
    assert [task.key for task in search(60).tasks] == [task.key for task in one_minute.tasks]


def test_a_short_limit_goes_to_quick_trials_alone():
    simulation = search(12)
    assert set(rates(simulation)) == {QUICK_RATE}
    assert not any("ratios" in trial.searched.values() for trial in simulation.trials)
    assert simulation.now <= 12


def test_a_long_limit_goes_to_finer_trials_rather_than_more():
    simulation = search(160)
    assert rates(simulation)[0] == QUICK_RATE
    assert max(rates(simulation)[2:]) < 0.6 * QUICK_RATE
    assert simulation.now <= 160
