"""Small seeded tables, and the steps by which the engine turns a name and parameters into a fitted model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from mlrun.core.rows import Feature, Rows
from mlrun.core.task import Task
from mlrun.models.declaration import FitContext, Model, Problem, Setting
from mlrun.models.fitting import fit_model, prepare_fit
from mlrun.models.lookup import find_model
from mlrun.splits.splitter import RowSplitter

TASKS = {
    "binary": Task("classification", ("no", "yes")),
    "multiclass": Task("classification", ("a", "b", "c")),
    "regression": Task("regression"),
}


def rows_of(values, target=None, **more):
    return Rows(values, tuple(Feature(f"x{i}") for i in range(values.shape[1])), target=target, **more)


def sample(kind, count=160, width=5, weighted=False, as_sparse=False, seed=0):
    """Training rows and 60 new ones. The first two features carry the signal, and a numeric target is positive."""
    random = np.random.default_rng(seed)
    values = random.normal(size=(count + 60, width))
    signal = 1.5 * values[:, 0] - values[:, 1] + random.normal(size=len(values))
    cuts = {"binary": [0.5], "multiclass": [-1, 1]}
    target = np.digitize(signal, cuts[kind]) if kind in cuts else signal + 10
    weight = random.uniform(0.2, 3, len(values)) if weighted else None
    rows = rows_of(sparse.csr_matrix(values * (abs(values) > 0.4)) if as_sparse else values, target, weight=weight)
    return rows.take(slice(count)), rows.take(slice(count, None))


def fit_model_path(model, rows, setting, values, context):
    fit = prepare_fit(model, rows, setting, context)
    return fit.restore_path(fit.model.fit_path(fit.rows, fit.setting, values, fit.context))


@dataclass
class Ready:
    model: Model
    rows: Rows
    setting: Setting
    problem: Problem
    context: FitContext

    def fit(self, **params: Any):
        return fit_model(self.model, self.rows, self.setting.with_params(**params), replace(self.context, cache={}))

    def fit_path(self, values):
        return fit_model_path(self.model, self.rows, self.setting, values, self.context)


def ready(name, rows, task, params=None, options=None, defaults="library", **context):
    task = TASKS.get(task, task)
    model, given = find_model(name), Setting(params or {}, options or {})
    problem = Problem(task, len(rows), rows.features)
    model.check(given, problem)
    ours = model.defaults(given, problem) if defaults == "mlrun" else {}
    setting = model.completed(replace(given, params=ours | given.params), problem)
    return Ready(model, rows, setting, problem, FitContext(task, **{"splitter": RowSplitter(task), **context}))


def plain_output(estimator, train, new):
    """The library's own answer."""
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=0)
    params = estimator.get_params()
    # scikit-learn 1.10 replaces the C of logistic regression by alpha.
    if "alpha" in params and isinstance(params.get("C"), int | float):
        estimator.set_params(alpha=1 / params["C"], C=type(estimator)().C)
    estimator.fit(train.values, train.y, **({} if train.weight is None else {"sample_weight": train.weight}))
    return (estimator.predict_proba if hasattr(estimator, "predict_proba") else estimator.predict)(new.values)
