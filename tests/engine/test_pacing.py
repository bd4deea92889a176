"""Many rows under a time limit, on a simulated clock."""

from dataclasses import replace

import numpy as np
import pytest

from mlrun.run.findings import training_findings
from tests.engine.simulation import Simulation, small_table

ROWS = 60_000


def rows_of(task):
    return len(np.arange(ROWS)[task.split.train])


def simulate(time_limit, model="ridge", power=1, **settings):
    """A fit on all rows takes 60 seconds. Return the simulation and its warnings."""
    settings = {"cv": {}, "rows": small_table(ROWS), **settings}
    simulation = Simulation(model, time_limit, lambda task: 60 * (rows_of(task) / ROWS) ** power, **settings)
    findings = simulation.train(tunes=False, then=training_findings)
    assert simulation.now <= time_limit
    return simulation, " ".join(finding.message for finding in findings if finding.level == "warning")


@pytest.mark.parametrize(("time_limit", "n_folds"), [(1000, 5), (260, 2)])
def test_folds_are_given_up_before_rows(time_limit, n_folds):
    simulation, warnings = simulate(time_limit)
    resampling = simulation.trainer.evaluator.resampling
    assert (len(resampling), resampling.most_training_rows) == (n_folds, 48_000)
    assert rows_of(simulation.tasks[-1]) == ROWS
    assert not warnings


@pytest.mark.parametrize(("time_limit", "power"), [(50, 1), (20, 2)])
def test_a_limit_too_short_for_one_fit_gives_a_model_from_a_sample_and_a_warning(time_limit, power):
    simulation, warnings = simulate(time_limit, power=power)
    final = simulation.tasks[-1]
    assert final.split.valid is None
    assert not simulation.trainer.final_fits.fell_back
    assert 1.5 * simulation.trainer.evaluator.resampling.most_training_rows < rows_of(final) < ROWS
    assert f"learned from {rows_of(final):,} of the 60,000 rows" in warnings


def test_folds_that_were_written_are_all_run():
    simulation, _ = simulate(50, cv={"folds": 5})
    assert len(simulation.trials[0].cv["rmse"].folds) == 5


def test_without_folds_there_is_only_the_final_fit():
    simulation, _ = simulate(100, cv={"strategy": "none"})
    assert [rows_of(task) for task in simulation.tasks] == [ROWS]


def test_under_a_time_split_the_sample_is_the_latest_rows():
    simulation, _ = simulate(50, rows=replace(small_table(ROWS), time=np.arange(ROWS, dtype=float)))
    final = simulation.tasks[-1]
    assert final.split.train.tolist() == list(range(ROWS - rows_of(final), ROWS))


def test_under_a_time_split_the_last_folds_model_stands_in_for_the_final_fit():
    rows = replace(small_table(), time=np.arange(120.0))
    simulation = Simulation("ridge", 20, lambda task: 100 if task.split.valid is None else 1, rows=rows)
    trained = simulation.train(tunes=False)
    last_fold = simulation.trainer.evaluator.resampling.split(2)
    expected = trained.held_out.output[-len(last_fold.valid) :]
    assert trained.learner.output(rows.take(last_fold.valid)) == pytest.approx(expected)


@pytest.mark.parametrize(("time_limit", "is_cut"), [(4, True), (100, False)])
def test_a_booster_that_uses_up_its_time_for_rounds_gets_a_warning(time_limit, is_cut):
    findings = Simulation("lightgbm", time_limit, lambda task: 0.9).train(tunes=False, then=training_findings)
    assert any("lightgbm was cut to" in finding.message for finding in findings) == is_cut
