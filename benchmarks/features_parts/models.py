"""Every model through `mlrun.fit`, beside the library's estimator with the same parameters."""

import pkgutil
from functools import partial
from typing import Any

from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from features_parts.bench import LARGE_ROWS, Bench, print_by_size
from features_parts.experiments import numeric_table, small_and_large
from mlrun.core.task import Task
from mlrun.models.declaration import MODELS, Model, Setting
from mlrun.models.scikit import ScikitModel

# For the models that are not scikit-learn estimators underneath: the class, and what keeps it quiet on one thread.
OTHER_LIBRARIES = {
    "baseline": ("sklearn.dummy.DummyClassifier", {}),
    "lightgbm": ("lightgbm.LGBMClassifier", {"n_jobs": 1, "verbose": -1}),
    "xgboost": ("xgboost.XGBClassifier", {"n_jobs": 1}),
    "catboost": ("catboost.CatBoostClassifier", {"thread_count": 1, "verbose": 0, "allow_writing_files": False}),
}
# Costly models get few rounds and two folds, which gives mlrun's fixed costs more weight than they have in use.
PARAMS: dict[str, dict[str, Any]] = {
    **{name: {"n_estimators": 50} for name in ("lightgbm", "xgboost", "catboost")},
    **{name: {"n_estimators": 3} for name in ("random_forest", "gradient_boosting", "adaboost")},
    "extra_trees": {"n_estimators": 10},
    "bagging": {"n_estimators": 2},
    "decision_tree": {"max_depth": 10},
    "hist_gradient_boosting": {"max_iter": 50, "early_stopping": False},
    "mlp": {"max_iter": 3, "early_stopping": False},
    "sgd": {"max_iter": 10},
    # `eps: auto` is mlrun's own, and the library needs a number.
    "dbscan": {"eps": 2.0},
}
QUADRATIC_ROWS = {
    **dict.fromkeys(("svm", "kmedoids", "agglomerative", "dbscan", "hdbscan"), 5000),
    "knn": 10_000,
    "quantile": 10_000,
    "optics": 1500,
}


def _plain(model: Model, task: Task, params: dict[str, Any]) -> Any:
    setting = Setting(params)
    if isinstance(model, ScikitModel):
        own = model.library_params(setting, task)
        nested = {name: params[name] for name in params if "__" in name}
        estimator = model.estimator_class(setting, task)(**{name: own[name] for name in own if "__" not in name})
        if nested:
            estimator.set_params(estimator=pkgutil.resolve_name("sklearn.tree.DecisionTreeClassifier")(), **nested)
    else:
        path, quiet = OTHER_LIBRARIES[model.name]
        estimator = pkgutil.resolve_name(path)(**params | quiet)
    scaled = model.capabilities(setting).needs_scaling
    return make_pipeline(StandardScaler(), estimator) if scaled else make_pipeline(estimator)


def run(bench: Bench) -> None:
    pairs = []
    for model in (model for model in MODELS if bench.wants(model.name)):
        name, task = model.name, model.tasks[0]
        size = QUADRATIC_ROWS.get(name, LARGE_ROWS), 2 if name in PARAMS | QUADRATIC_ROWS else 5
        settings = {"model": {"name": name, "params": PARAMS.get(name, {})}}
        plain = partial(_plain, model, Task(task, ("0", "1") if task == "classification" else ()))
        pairs.append(small_and_large(bench, name, task, size, settings, numeric_table, plain))
    print("\nOn one thread, both sides cross-validate, refit, score a test set, and save the model and predictions.")
    print_by_size("model", pairs)
