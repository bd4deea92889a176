"""What one call of `explain` asks for, and the rows and models that its methods draw on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mlrun.analysis.explain.collinear import collinear_sets
from mlrun.analysis.explain.columns import column_names
from mlrun.analysis.refits import Refits
from mlrun.core.errors import UsageError, suggest
from mlrun.core.progress import Progress
from mlrun.core.rows import Rows
from mlrun.engine.exec.cores import usable_cores
from mlrun.pipeline.statistics import sampled
from mlrun.predictor.predictor import Predictor
from mlrun.run.reopening import refits_of, reopen
from mlrun.run.setup import Setup
from mlrun.store.stored_run import StoredRun
from mlrun.store.trust import trusted_predictor

_SAMPLE_ROWS = 2000


@dataclass
class Request:
    """Reads the data and the model only if the method asks for them."""

    run: StoredRun
    features: list[str]
    row: int | None
    repeats: int
    separately: bool
    data: Any
    jobs: int | None
    trust: bool
    progress: Progress

    @property
    def model(self) -> str:
        return self.run.result.best.label

    @cached_property
    def setup(self) -> Setup:
        return reopen(self.run, self.data, trust=self.trust, jobs=self.jobs)

    @cached_property
    def predictor(self) -> Predictor:
        return trusted_predictor(self.run, self.trust)

    @cached_property
    def refits(self) -> Refits:
        return refits_of(self.setup, self.predictor, self.progress)

    @cached_property
    def threads(self) -> int:
        return usable_cores(self.jobs or "auto")

    @cached_property
    def columns(self) -> list[int]:
        """Those that were asked for, or else all."""
        positions = {name: at for at, name in enumerate(column_names(self.setup.dataset.rows))}
        for name in self.features:
            if name not in positions:
                raise UsageError(f"The model has no column '{name}'.", hint=suggest(name, positions))
        return [positions[name] for name in self.features or positions]

    @cached_property
    def column_sets(self) -> list[tuple[int, ...]]:
        """`columns`, each with those that it is shuffled with.

        Shuffling one of several near-collinear columns makes impossible rows, on which effects that cancel do not.
        """
        sets = [] if self.separately else collinear_sets(self.sample)
        set_of = {column: tuple(members) for members in sets for column in members}
        return list(dict.fromkeys(set_of.get(column, (column,)) for column in self.columns))

    @cached_property
    def sample(self) -> Rows:
        return sampled(self.setup.training_rows, _SAMPLE_ROWS, self.run.config.seed)

    def held_out(self) -> tuple[list[tuple[Predictor, Rows]], str]:
        """Models, each with rows that it never saw, and what those are."""
        setup = self.setup
        if not setup.task.is_supervised:
            return [(self.predictor, setup.dataset.rows)], "rows"
        if not len(setup.test_rows):
            self.progress.stage("Fitting each fold")
            folds = self.refits.folds
            models = zip(self.refits.fit([fold.train for fold in folds]), folds, strict=True)
            why = f"out-of-fold rows. There is no test set, so the model was fitted again in {len(folds)} folds"
            return [(model, self.refits.rows.take(fold.valid)) for model, fold in models], why
        if self.run.has_tested_model:
            tested = trusted_predictor(self.run, self.trust, as_tested=True)
            return [(tested, setup.test_rows)], "test rows, with the model from before it learned from them"
        if setup.config.refit == "all":
            self.progress.stage("Fitting without the test rows")
            [model] = self.refits.fit([np.arange(len(self.refits.rows))])
            return [(model, setup.test_rows)], "test rows. The saved model has seen them, so it was refitted without"
        return [(self.predictor, setup.test_rows)], "test rows"
