"""Whether the units of the target, a feature or the weights change a default's score.

Every model and the steps that learn from numbers are fitted on one made-up table, then on the same table in other
units. Run it alone with `python benchmarks/coverage_parts/units.py [PART OF A LABEL ...]`.
"""

import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import mlrun
from mlrun.core.errors import MlrunError
from mlrun.models.declaration import MODELS

ROWS = 300
# Rounding decides between splits that are equally good, as another seed would, so a tree's score may move a little.
TOLERANCE = 0.01
OFFSET = 1.7e9
METRICS = {"regression": "r2", "classification": "roc", "clustering": "silhouette"}
# By label: the column, and its new values.
CHANGES: dict[str, tuple[str, Callable[[pd.Series], pd.Series]]] = {
    "y*1e-9": ("y", lambda values: values * 1e-9),
    "y*0.005": ("y", lambda values: values * 0.005),
    "y*1e9": ("y", lambda values: values * 1e9),
    "y*1e60": ("y", lambda values: values * 1e60),
    "y+1.7e9": ("y", lambda values: values + OFFSET),
    "a*1e-9": ("a", lambda values: values * 1e-9),
    "a*1e9": ("a", lambda values: values * 1e9),
    "a+1.7e9": ("a", lambda values: values + OFFSET),
    "w*1e-6": ("w", lambda values: values * 1e-6),
    "w*1e6": ("w", lambda values: values * 1e6),
}
STEPS: list[dict[str, Any]] = [
    *({"select": {"name": name, "k": 2}} for name in ("anova", "mutual_info", "correlation", "vif", "forward", "rfe")),
    {"select": "model"},
    {"select": {"name": "model", "estimator": "trees"}},
    {"select": {"name": "rfe", "estimator": "trees", "k": 2}},
    {"polynomial": 2},
    {"reduce": {"name": "pca", "n_components": 3}},
    {"impute": "knn"},
    {"impute": "regression"},
    {"outliers": "clip"},
    {"encode": "target"},
]
# A log link takes ratios of the target, and a tree gets products of the raw columns. A shift changes both.
DEFINED_BY_ZERO = {("poisson", "y+1.7e9"), ("decision_tree {'polynomial': 2}", "a+1.7e9")}
TUNED = ("lasso", "elastic_net", "ridge", "huber", "sgd", "logistic", "decision_tree", "xgboost")


def table(task: str) -> pd.DataFrame:
    generator = np.random.default_rng(0)
    a, b, c, d = generator.normal(size=(4, ROWS)).round(3)
    level = generator.integers(0, 3, ROWS)
    y = (20 + 3 * a + 2 * b + a * b + level + generator.normal(size=ROWS)).round(3)
    return pd.DataFrame(
        {
            "a": a,
            "b": np.where(generator.random(ROWS) < 0.05, np.nan, b),
            "c": c,
            "d": d,
            "level": np.array(["low", "middle", "high"])[level],
            "w": generator.uniform(0.5, 4, ROWS).round(2),
            "y": np.where(y > 21, "yes", "no") if task == "classification" else y,
        }
    )


def cases() -> Iterator[tuple[str, str, Callable[..., Any], dict[str, Any]]]:
    """Each with its label, task, verb and config."""
    for model in MODELS:
        for task in model.tasks:
            yield model.name, task, mlrun.fit, {"model": model.name}
            if model.name in TUNED:
                yield f"tune {model.name}", task, mlrun.tune, {"model": model.name, "search": {"trials": 8}}
    for task in ("regression", "classification"):
        yield "auto", task, mlrun.fit, {"model": "auto"}
        for name in ("voting", "stacking"):
            yield name, task, mlrun.fit, {"model": {"name": name, "members": ["ridge", "decision_tree"]}}
    for base in ("lasso", "svm"):
        yield f"bagging {base}", "regression", mlrun.fit, {"model": {"name": "bagging", "options": {"base": base}}}
    for steps in STEPS:
        for entry in ({"name": "linear"}, {"name": "decision_tree", "params": {"min_samples_leaf": 12}}):
            yield f"{entry['name']} {steps}", "regression", mlrun.fit, {"model": entry, "preprocessing": steps}


def score(verb: Callable[..., Any], config: dict[str, Any], task: str, frame: pd.DataFrame) -> float:
    """The mean over the folds, or NaN where the run fails."""
    if task == "clustering":
        config, frame = {**config, "task": task}, frame.drop(columns=["y", "w"])
    else:
        config = {**config, "task": task, "data": {"target": "y", "weight": "w"}, "cv": {"folds": 2}}
    with tempfile.TemporaryDirectory() as folder:
        try:
            result = verb({**config, "metrics": [METRICS[task]]}, data=frame, out=Path(folder) / "run", jobs=1)
        except MlrunError as error:
            print(error, file=sys.stderr)
            return np.nan
    # A clustering that finds no clusters has no silhouette.
    return result.best.cv[METRICS[task]].mean or 0.0


def main(data: Path | None, draws: int, only: tuple[str, ...] = ("",)) -> bool:
    """Print each case's score and the largest change in it. The table is made up, so `data` and `draws` are unused."""
    held = True
    for label, task, verb, config in cases():
        if not any(part in label for part in only):
            continue
        frame = table(task)
        plain, moved = score(verb, config, task, frame), {}
        for change, (column, changed) in CHANGES.items():
            absent = {"regression": (), "classification": ("y",), "clustering": ("y", "w")}[task]
            if column not in absent and (label, change) not in DEFINED_BY_ZERO:
                other = frame.assign(**{column: changed(frame[column])})
                moved[change] = abs(score(verb, config, task, other) - plain)
        beyond = [f"{change}: {size:.3g}" for change, size in moved.items() if not size <= TOLERANCE]
        held &= not beyond
        print(f"{label:62} {task:15} {plain:7.4f} {max(moved.values()):8.1e} {', '.join(beyond)}", flush=True)
    return held


if __name__ == "__main__":
    sys.exit(not main(None, 0, tuple(sys.argv[1:]) or ("",)))
