"""Trains on real fits under a simulated clock, which only a fit advances, by a cost that follows from its model."""

import math
from contextlib import closing
from dataclasses import replace

import numpy as np

from mlrun.config.settings import Choice, Config
from mlrun.core.library_warnings import log_library_warnings
from mlrun.core.progress import SILENT
from mlrun.core.rows import Feature, Rows
from mlrun.core.task import Task
from mlrun.engine.backend import Backend
from mlrun.engine.budget import Budget
from mlrun.engine.exec.journal import Journal
from mlrun.engine.exec.runner import FitRunner
from mlrun.engine.exec.tasks import DataSplit, out_of_time
from mlrun.engine.scoring import Scorer
from mlrun.metrics.measures import resolve_measures
from mlrun.predictor.postprocessing import PostprocessorFitter
from mlrun.run.pacing import within_limit
from mlrun.run.training import Trainer
from mlrun.splits.plan import cv_folds
from mlrun.splits.splitter import RowSplitter

TASK = Task("regression")


def cost_by_learning_rate(task):
    """One second for a fit at a rate of 0.1, and for any model without a rate."""
    return 0.1 / task.candidate.setting.params.get("learning_rate", 0.1)


def small_table(n_rows=120):
    rng = np.random.default_rng(0)
    values = rng.uniform(0.5, 1.5, (n_rows, 3))
    target = values[:, 0] + np.sin(5 * values[:, 1]) + rng.normal(size=n_rows) / 2
    return Rows(values, tuple(Feature(name) for name in "abc"), target=target)


class Simulation:
    """A dispatcher that runs one fit at a time in this process. `tasks` are those that it was given."""

    cores = parallel_fits = 1

    def __init__(self, model, time_limit=None, cost=cost_by_learning_rate, search=None, cv=None, rows=None):
        search = {"strategy": "random", **({"time_limit": time_limit} if time_limit else {}), **(search or {})}
        self.config = Config.model_validate(
            {"model": model, "search": search, "cv": {"folds": 3} if cv is None else cv}
        )
        self.now = 0.0
        self.tasks = []
        self.budget = Budget(time_limit or math.inf, clock=lambda: self.now)
        self._cost = cost
        [rmse] = resolve_measures([Choice(name="rmse")], TASK)
        scorer = Scorer(TASK, (rmse,), rmse, PostprocessorFitter())
        self._runner = FitRunner(small_table() if rows is None else rows, scorer, RowSplitter(TASK, 0), 0, "cpu")

    def train(self, tunes=True, then=lambda trainer, trained: trained):
        """Train, and return what `then` makes of that while the backend is still open."""
        with log_library_warnings(), closing(Journal(None)) as journal:
            backend = Backend(self._runner, self, journal, self.config)
            folds = cv_folds(self._runner.rows, TASK, self.config)
            evaluator = backend.evaluator(DataSplit("development", slice(None)), folds)
            trainer = Trainer(evaluator, self.config.model, self.config.search, tunes)
            self.trainer = within_limit(trainer, backend, self.budget, SILENT)
            self.trials = self.trainer.evaluator.history.trials
            return then(self.trainer, self.trainer.run(self.budget))

    def fits_at_once(self, task):
        return 1

    def threads_for(self, task, cores):
        return 1

    def dispatch(self, task, threads, stop, seconds_left):
        self.tasks.append(task)
        seconds = self._cost(task)

        def run():
            if seconds > seconds_left:
                self.now += seconds_left + 1e-9
                return out_of_time(seconds_left)
            # The models read the real clock, so they get no deadline.
            result = self._runner.run(replace(task, early_stopping_seconds=math.inf), threads, stop, math.inf)
            self.now += seconds
            return replace(result, seconds=seconds, predict_seconds=0.0)

        return run

    def record_time(self, task, seconds):
        pass
