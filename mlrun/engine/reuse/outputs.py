"""Remembers what a fitted model predicts for given rows, such as the test rows.

That spares a run whose fits are reused both the predicting and the import of the model's library.
"""

from dataclasses import dataclass, fields, replace
from typing import Any
from weakref import WeakKeyDictionary

from mlrun.core.cache import Cache
from mlrun.core.digest import digest
from mlrun.core.rows import Array, Rows
from mlrun.predictor.learners import FittedPipeline, Learner


def remembering_outputs(learner: Learner, cache: Cache) -> Learner:
    """Return a learner with the same outputs, to predict with and not to save.

    Each member of an ensemble is remembered by itself, so that an ensemble with one more member reuses the others.
    """
    row_digests: WeakKeyDictionary[Rows, str] = WeakKeyDictionary()

    def wrapped(part: Any) -> Any:
        if isinstance(part, FittedPipeline):
            return _RememberingPipeline(part, cache, row_digests)
        if isinstance(part, tuple):
            return tuple(map(wrapped, part))
        if isinstance(part, Learner):
            ensemble: Any = part
            return replace(ensemble, **{each.name: wrapped(getattr(part, each.name)) for each in fields(ensemble)})
        return part

    return wrapped(learner) if cache.is_on else learner


@dataclass(frozen=True)
class _RememberingPipeline(Learner):
    pipeline: FittedPipeline
    cache: Cache
    # Shared by the members of an ensemble, which all get the same rows.
    row_digests: WeakKeyDictionary[Rows, str]

    def output(self, rows: Rows, threads: int = 1) -> Array:
        if rows not in self.row_digests:
            self.row_digests[rows] = digest(rows)
        inputs = ("output", self.pipeline, self.row_digests[rows])
        return self.cache.remembered(lambda: self.pipeline.output(rows, threads), *inputs)

    @property
    def feature_count(self) -> int:
        return self.pipeline.feature_count
