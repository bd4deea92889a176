"""From the name in a config to a model's declaration: one of the catalogue, or a user's own estimator."""

import inspect
from typing import Any

from mlrun.core.errors import ConfigError
from mlrun.core.task import Task
from mlrun.core.user_code import import_user_object, is_user_name
from mlrun.models.declaration import MODELS, FitContext, Model, Params, Problem, Runtime, Setting
from mlrun.models.linear.coefficients import LinearModel
from mlrun.models.multiclass import MULTICLASS_OPTION
from mlrun.models.scikit import ScikitModel, parameter_names

_HINT = "Name a class that inherits from scikit-learn's BaseEstimator and from ClassifierMixin or RegressorMixin."


def find_model(name: str) -> Model:
    """A model of the catalogue, or a user's own estimator written as `package.module.Class`."""
    return UserEstimator(name, import_user_object(name)) if is_user_name(name) else MODELS.get(name)


def find_linear_model(name: str) -> LinearModel | None:
    """The catalogue's linear model of this name. None for any other name, such as an ensemble's or a user's class."""
    return next((model for model in MODELS if model.name == name and isinstance(model, LinearModel)), None)


class UserEstimator(ScikitModel):
    """A user's own scikit-learn estimator. Its capabilities are read from its tags and the signature of `fit`."""

    summary = "Your own scikit-learn estimator."
    options = MULTICLASS_OPTION
    runtime = Runtime(releases_gil=False)
    # Nothing says which of its parameters are in the weights' units, so it gets the weights as they are.
    reads_weight_units = False

    def __init__(self, name: str, estimator_class: Any) -> None:
        from sklearn.base import ClassifierMixin, ClusterMixin, DensityMixin, RegressorMixin

        bases = set(getattr(estimator_class, "__mro__", ()))
        if bases & {ClusterMixin, DensityMixin} and not bases & {ClassifierMixin, RegressorMixin}:
            problem = f"'{name}' finds clusters, and mlrun takes your own class only as a classifier or a regressor."
            raise ConfigError(problem, hint="For clustering, choose from `mlrun list models`.")
        needed = ("fit", "predict", "get_params", "__sklearn_tags__")
        if not (inspect.isclass(estimator_class) and all(hasattr(estimator_class, method) for method in needed)):
            raise ConfigError(f"'{name}' is not a scikit-learn estimator.", hint=_HINT)
        self.name = name
        self._class = estimator_class
        self.seeded = "random_state" in inspect.signature(estimator_class).parameters
        if ClassifierMixin in bases:
            self.tasks = ("classification",)
        elif RegressorMixin in bases:
            self.tasks = ("regression",)

    def estimator_class(self, setting: Setting, task: Task) -> type:
        return self._class

    def check_params(self, setting: Setting, problem: Problem) -> None:
        signature = inspect.signature(self._class).parameters.values()
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature):
            super().check_params(setting, problem)
        self.build_for_inspection(setting)

    def library_params(self, setting: Setting, task: Task) -> Params:
        # An estimator that prints by default can still be told not to.
        quiet = {"verbose": setting.params["verbose"]} if setting.params.get("verbose") in (0, -1) else {}
        return super().library_params(setting, task) | quiet

    def build(self, setting: Setting, context: FitContext) -> Any:
        estimator = super().build(setting, context)
        return estimator.set_params(n_jobs=1) if _may_take_all_cores(estimator) else estimator

    def build_for_inspection(self, setting: Setting) -> Any:
        try:
            return self._class(**self.library_params(setting, Task(self.tasks[0])))
        except TypeError as error:
            raise ConfigError(f"Cannot create {self.name}: {error}.", key="params") from error


def _may_take_all_cores(estimator: Any) -> bool:
    """`n_jobs=None` means all cores to the boosters. To scikit-learn it means one, and setting it can be deprecated."""
    params = estimator.get_params(deep=False)
    if "n_jobs" not in params:
        return False
    scikit_bases = [base for base in type(estimator).__mro__ if base.__module__.startswith("sklearn.")]
    is_scikits_parameter = any("n_jobs" in parameter_names(base) for base in scikit_bases)
    return params["n_jobs"] is not None or not is_scikits_parameter
