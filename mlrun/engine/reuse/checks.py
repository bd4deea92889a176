"""Skips the checks of parameters that an earlier run has passed.

A check imports the model's library, which takes longer than all the rest of a run whose fits are reused.
"""

from collections.abc import Callable
from functools import partial

from mlrun.core.cache import Cache
from mlrun.core.digest import digest
from mlrun.engine.reuse.keys import is_self_contained
from mlrun.models.declaration import Model, Problem, Setting

# For each table. The latest are kept.
_MAX_CHECKS = 20_000


class PassedChecks:
    """The checks that were passed, with one value in the cache for each `Problem`."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        # For each problem, the digests of the settings as an ordered set.
        self._passed: dict[Problem, dict[str, None]] = {}
        # For each model, a check that was skipped, or None once one has run.
        self._skipped: dict[str, Callable[[], None] | None] = {}

    def check(self, model: Model, setting: Setting, problem: Problem) -> None:
        """Do what `Model.check` does, unless that is known to pass."""
        # Whether there is a GPU can change between runs.
        if not self._cache.is_on or problem.device != "cpu" or not is_self_contained(model, setting):
            model.check(setting, problem)
            return
        passed = self._passed_for(problem)
        name = digest(model.name, setting)
        if name not in passed:
            model.check(setting, problem)
            passed[name] = None
            self._skipped[model.name] = None
        elif model.name not in self._skipped:
            self._skipped[model.name] = partial(model.check, setting, problem)

    def import_libraries(self, model: Model) -> None:
        """Catch up on the imports before `model` is fitted after all. Threads that import side by side can fail."""
        if self._skipped.get(model.name):
            for check in filter(None, self._skipped.values()):
                check()
            self._skipped = dict.fromkeys(self._skipped)

    def save(self) -> None:
        """Keep the checks for later runs."""
        for problem, passed in self._passed.items():
            self._cache.put(digest("checks", problem), list(passed)[-_MAX_CHECKS:])

    def _passed_for(self, problem: Problem) -> dict[str, None]:
        if problem not in self._passed:
            self._passed[problem] = dict.fromkeys(self._cache.get(digest("checks", problem)) or ())
        return self._passed[problem]
