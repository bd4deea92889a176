"""Small tables and short ways to fit a recipe on them."""

import numpy as np

from mlrun.config.settings import Preprocessing
from mlrun.core.capabilities import Capabilities
from mlrun.core.rows import Feature, Rows
from mlrun.core.task import Task
from mlrun.pipeline.builder import build_recipe
from mlrun.pipeline.declaration import StepContext
from mlrun.splits.splitter import RowSplitter

BINARY = Task("classification", ("no", "yes"))
MULTICLASS = Task("classification", ("a", "b", "c"))
REGRESSION = Task("regression")
CLUSTERING = Task("clustering")

PLAIN = Capabilities()
LINEAR = Capabilities(needs_scaling=True, sparse=True)
DENSE = Capabilities(needs_scaling=True, weights=False)
FOREST = Capabilities(missing=True, tree=True, sparse=True)
BOOSTER = Capabilities(missing=True, tree=True, category_levels=255, sparse=True)
COUNTS = Capabilities(needs_non_negative=True, sparse=True)


def recipe_for(rows, model=PLAIN, task=BINARY, **steps):
    return build_recipe(Preprocessing(**steps), model, rows, task, "the model")


def context_for(task):
    return StepContext(task, RowSplitter(task))


def prepare(rows, model=PLAIN, task=BINARY, **steps):
    return recipe_for(rows, model, task, **steps).fit(rows, context_for(task))


def trained_on(rows, model=PLAIN, task=BINARY, **steps):
    (training,) = prepare(rows, model, task, **steps).training
    return training


def numbers(values, target=None, **more):
    values = np.array(values, dtype=float)
    return Rows(values, tuple(Feature(f"x{place}") for place in range(values.shape[1])), target=target, **more)


def category(codes, levels, target=None, ordered=False, **more):
    feature = Feature("c", "categorical", tuple(levels), ordered)
    return Rows(np.array(codes, dtype=float)[:, None], (feature,), target=target, **more)


def texts(lines, target=None):
    return Rows(np.empty((len(lines), 0)), (), {"note": np.array(lines, dtype=object)}, target)


def target_for(task, signal):
    if task.is_classification:
        cuts = np.quantile(signal, [0.75] if task.kind == "binary" else [0.5, 0.8])
        return np.digitize(signal, cuts)
    return np.exp(signal / 2) if task.is_supervised else None


def mixed(task=BINARY, count=90, with_text=True, seed=0):
    """Every type of column, with missing values, odd names, a constant, weights and times."""
    rng = np.random.default_rng(seed)
    size = rng.lognormal(size=count)
    values = np.column_stack(
        [
            size,
            rng.integers(0, 3, count),
            size + rng.random(count),
            rng.uniform(1.5e9, 1.6e9, count),
            rng.integers(0, 3, count),
            np.full(count, 0.1),
        ]
    )
    values[:, :5][rng.random((count, 5)) < 0.08] = np.nan
    features = (
        Feature("size, km"),
        Feature("city", "categorical", ("Zürich", "NA", "Berlin")),
        Feature("x<1"),
        Feature("when", "date"),
        Feature("grade", "categorical", ("low", "mid", "high"), ordered=True),
        Feature("constant"),
    )
    lines = [" ".join(rng.choice(["red", "green", "blue", "tall", "wide"], rng.integers(0, 5))) for _ in range(count)]
    return Rows(
        values,
        features,
        {"note": np.array(lines, dtype=object)} if with_text else {},
        target_for(task, np.log(size) + rng.normal(size=count) / 2),
        weight=rng.uniform(1, 2, count),
        time=np.arange(count, dtype=float) // 2,
    )


def signal_rows(task):
    """The target follows x2 and x5."""
    rng = np.random.default_rng(0)
    values = rng.random((300, 8))
    return numbers(values, target_for(task, values[:, 2] - values[:, 5] + rng.normal(size=300) / 10))
