"""The base for models that are scikit-learn estimators. A new one is a subclass that sets a few attributes."""

import inspect
import pkgutil
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from mlrun.config.settings import Space
from mlrun.core.capabilities import Capabilities
from mlrun.core.errors import ConfigError
from mlrun.core.rows import Array, Rows
from mlrun.core.stored import stored
from mlrun.core.task import Task, TaskName
from mlrun.models import multiclass
from mlrun.models.by_class import for_class_indices, keyed_by_label
from mlrun.models.declaration import FitContext, Fitted, Model, Params, Problem, Setting
from mlrun.models.scores import squash
from mlrun.models.unknown_names import check_option_names, unknown_parameter

# Accepted, and never passed on: threads come from `compute.jobs`, libraries stay silent, and rows are shared.
MANAGED = frozenset({"n_jobs", "verbose", "copy_X", "warm_start"})
# liblinear has one random generator for the whole process, so fits that overlap would not repeat.
LIBLINEAR = threading.Lock()


@cache
def parameter_names(estimator_class: type) -> tuple[str, ...]:
    return tuple(inspect.signature(estimator_class).parameters)


def number_from(low: float) -> Callable[[Any], bool]:
    """A test for `ScikitModel.simple_params`: a finite number of at least `low`."""
    return lambda value: type(value) in (int, float) and low <= value < np.inf


def is_flag(value: Any) -> bool:
    return isinstance(value, bool)


def is_count(value: Any) -> bool:
    return type(value) is int and value >= 1


def weight_argument(rows: Rows) -> Params:
    return {} if rows.weight is None else {"sample_weight": rows.weight}


@cache
def _openmp() -> Any:
    import sklearn  # noqa: F401  Its OpenMP runtime must be loaded before it can be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="openmp")


def openmp_threads(count: int) -> AbstractContextManager[Any]:
    """Hold scikit-learn's OpenMP loops to `count` threads. OpenMP keeps this setting for each calling thread."""
    return _openmp().limit(limits=count)


@stored("estimator")
@dataclass(frozen=True)
class FittedEstimator(Fitted):
    """A fitted scikit-learn classifier or regressor, kept whole."""

    estimator: Any
    # 0 for regression.
    classes: int

    def predict(self, rows: Rows, threads: int = 1) -> Array:
        with openmp_threads(threads):
            if not self.classes:
                return np.asarray(self.estimator.predict(rows.values), dtype=np.float64).ravel()
            if hasattr(self.estimator, "predict_proba"):
                return np.asarray(self.estimator.predict_proba(rows.values), dtype=np.float64)
            if hasattr(self.estimator, "decision_function"):
                return squash(self.estimator.decision_function(rows.values))
            return np.eye(self.classes)[self.estimator.predict(rows.values)]

    def importances(self) -> Array | None:
        return getattr(self.estimator, "feature_importances_", None)


class ScikitModel(Model):
    """Checks `params` by the estimator's own rules, builds it, fits it with the row weights and keeps it."""

    # The estimator's dotted name for each task that the model serves.
    estimators: dict[TaskName, str]
    takes: Capabilities = Capabilities()
    default_params: Params = {}
    default_space: Space = {}
    starting_points: list[Params] = []
    # Whether the fit draws random numbers, so that the seed belongs among its parameters.
    seeded: bool = False
    # Parameters with a test of their value. A setting that passes is checked without importing the library.
    simple_params: dict[str, Callable[[Any], bool]] | None = None
    # Names that the declaration deals with itself. They are accepted, and `library_params` leaves them out.
    extra_params: tuple[str, ...] = ()
    # By parameter, the values that the library has renamed.
    renamed_values: dict[str, dict[str, Any]] = {}

    def __init_subclass__(cls) -> None:
        if "estimators" in vars(cls):
            cls.tasks = tuple(cls.estimators)

    def capabilities(self, setting: Setting) -> Capabilities:
        return replace(self.takes, probabilities=False) if multiclass.scheme_of(setting) == "ovo" else self.takes

    def defaults(self, given: Setting, problem: Problem) -> Params:
        return dict(self.default_params)

    def completed(self, setting: Setting, problem: Problem) -> Setting:
        seed = {"random_state": problem.seed} if self.seeded else {}
        return replace(setting, params=keyed_by_label({**seed, **setting.params}, problem.task))

    def space(self, given: Setting, problem: Problem) -> Space:
        return dict(self.default_space)

    def portfolio(self, problem: Problem) -> list[Params]:
        return [dict(point) for point in self.starting_points]

    def is_simple(self, setting: Setting) -> bool:
        tests = self.simple_params
        return tests is not None and all(
            name in tests and tests[name](value) for name, value in setting.params.items() if name not in MANAGED
        )

    def check(self, setting: Setting, problem: Problem) -> None:
        check_option_names(self, setting, lambda: self._known_params(setting, problem.task))
        multiclass.check_option(setting, problem.task)
        keyed_by_label(setting.params, problem.task)
        if not self.is_simple(setting):
            self.check_params(setting, problem)

    def _known_params(self, setting: Setting, task: Task) -> tuple[str, ...]:
        return (*parameter_names(self.estimator_class(setting, task)), *self.extra_params)

    def check_params(self, setting: Setting, problem: Problem) -> None:
        from sklearn.utils._param_validation import InvalidParameterError, validate_parameter_constraints

        estimator_class = self.estimator_class(setting, problem.task)
        known = self._known_params(setting, problem.task)
        for name in setting.params:
            if name not in known and name not in MANAGED:
                raise unknown_parameter(self, name, known, problem.task.name)
        rules = getattr(estimator_class, "_parameter_constraints", {})
        for name, value in self.library_params(setting, problem.task).items():
            try:
                validate_parameter_constraints(rules, {name: value}, self.name)
            except InvalidParameterError as error:
                raise ConfigError(str(error), key=f"params.{name}") from error

    def estimator_class(self, setting: Setting, task: Task) -> type:
        return pkgutil.resolve_name(self.estimators[task.name])

    def library_params(self, setting: Setting, task: Task) -> Params:
        """`params` as the installed estimator takes them."""
        rules = getattr(self.estimator_class(setting, task), "_parameter_constraints", {})
        params = {}
        for name, value in for_class_indices(setting.params, task).items():
            if isinstance(value, str):
                value = self.renamed_values.get(name, {}).get(value, value)
            elif isinstance(value, list) and tuple in _listed(rules.get(name)):
                value = tuple(value)
            if name not in MANAGED and name not in self.extra_params:
                params[name] = value
        return params

    def build(self, setting: Setting, context: FitContext) -> Any:
        """The unfitted estimator."""
        estimator_class = self.estimator_class(setting, context.task)
        ours = {"random_state": context.seed}
        accepted = {name: value for name, value in ours.items() if name in parameter_names(estimator_class)}
        return estimator_class(**{**accepted, **self.library_params(setting, context.task)})

    def fit(self, rows: Rows, setting: Setting, context: FitContext) -> Fitted:
        if multiclass.applies(setting, context.task):
            return multiclass.fit_binary_models(self.fit_one, rows, setting, context)
        return self.fit_one(rows, setting, context)

    def fit_one(self, rows: Rows, setting: Setting, context: FitContext) -> Fitted:
        """One estimator for all of the task's classes."""
        return self.keep(self.fit_estimator(self.build(setting, context), rows, setting), context.task)

    def fit_estimator(self, estimator: Any, rows: Rows, setting: Setting) -> Any:
        weights = weight_argument(rows) if self.capabilities(setting).weights else {}
        with openmp_threads(1):
            estimator.fit(rows.values, rows.y, **weights)
        return estimator

    def keep(self, estimator: Any, task: Task) -> Fitted:
        """What is stored of a fitted estimator."""
        return FittedEstimator(estimator, len(task.classes))


def _listed(rule: Any) -> list[Any]:
    return rule if isinstance(rule, list) else []
