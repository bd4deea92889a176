"""How often `diagnose` gives p < 0.05 to a term without any effect.

    python benchmarks/coverage_parts/inference.py [DRAWS] [TEXT]

Each case draws a table whose column `x` has no effect, and takes the default table of coefficients for it.
"""

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.signal import lfilter

from mlrun.analysis.diagnose.design import NumberedRows
from mlrun.analysis.diagnose.inference import Inference, family_of
from mlrun.config.settings import Config
from mlrun.core.rows import Array, Feature, Rows
from mlrun.core.task import Task
from mlrun.pipeline.declaration import StepContext
from mlrun.splits.splitter import RowSplitter

Random = np.random.Generator
LOWEST, HIGHEST = 0.025, 0.075
TASKS = {
    "linear": Task("regression"),
    "poisson": Task("regression"),
    "logistic": Task("classification", ("a", "b")),
    "multinomial": Task("classification", ("a", "b", "c")),
}


def table(x: Array, z: Array, noise: Array, **roles: Array) -> Rows:
    """The target follows `z` alone."""
    return Rows(np.column_stack([x, z]), (Feature("x"), Feature("z")), target=0.5 * z + noise, **roles)


def plain(rng: Random, rows: int = 200) -> Rows:
    x, z, noise = rng.normal(size=(3, rows))
    return table(x + z, z, noise)


def unequal_spread(rng: Random, rows: int, spread: Callable[[Array], Array] = np.abs) -> Rows:
    x, z, noise = rng.normal(size=(3, rows))
    return table(x, z, noise * spread(x))


def skewed_term(rng: Random) -> Rows:
    x, z, noise = rng.normal(size=(3, 200))
    return table(np.exp(x), z, noise * np.exp(x / 2))


def rare_level(rng: Random, spread: float) -> Rows:
    x = np.arange(200) % 20 == 0
    return table(x, rng.normal(size=200), rng.normal(size=200) * np.where(x, spread, 1))


def weighted(rng: Random) -> Rows:
    return replace(plain(rng), weight=rng.lognormal(size=200))


def copied(rng: Random, rows: int = 150) -> Rows:
    return replace(plain(rng, rows), group=np.arange(rows)).take(np.repeat(np.arange(rows), 2))


def missing(rng: Random, by_target: bool = False) -> Rows:
    rows = plain(rng, 300)
    rows = replace(rows, target=rows.y + rows.values[:, 1])
    chance = np.where(rows.y > 0, 0.35, 0.05) if by_target else 0.2
    rows.values[rng.random(300) < chance, 1] = np.nan
    return rows


def missing_category(rng: Random) -> Rows:
    level = rng.integers(3, size=300).astype(float)
    rows = table(level + rng.normal(size=300) / 2, level, level + rng.normal(size=300))
    rows.values[rng.random(300) < 0.2, 1] = np.nan
    return replace(rows, features=(Feature("x"), Feature("z", "categorical", ("a", "b", "c"))))


def grouped(rng: Random, sizes: list[int], own_part: float = 1.0, treated: int = 0) -> Rows:
    group = np.repeat(np.arange(len(sizes)), sizes)
    shared, own = rng.normal(size=(3, len(sizes)))[:, group], rng.normal(size=(3, len(group)))
    x = group < treated if treated else shared[0] + own_part * own[0]
    return table(x, own[1], shared[2] + own[2], group=group)


def autoregression(rng: Random, rho: float, *shape: int) -> Array:
    """Stationary series of unit variance along the last axis."""
    shocks = rng.normal(size=shape)
    shocks[..., 1:] *= np.sqrt(1 - rho**2)
    return lfilter([1], [1, -rho], shocks)


def series(rng: Random, rows: int, rho: float, trend: bool = False, dated: bool = True) -> Rows:
    x, z, noise = autoregression(rng, rho, 3, rows)
    time = np.arange(rows, dtype=float)
    return replace(table(time if trend else x, z, noise), time=time if dated else None)


def moving_average(rng: Random) -> Rows:
    x, z, noise = lfilter(np.ones(6), [1], rng.normal(size=(3, 205)))[:, 5:]
    return table(x, z, noise, time=np.arange(200.0))


def random_walks(rng: Random) -> Rows:
    return table(*rng.normal(size=(3, 100)).cumsum(axis=1), time=np.arange(100.0))


def panel(rng: Random, groups: int, times: int, common: float, names_groups: bool = True) -> Rows:
    values = autoregression(rng, 0.7, 3, groups, times) + common * autoregression(rng, 0.7, 3, 1, times)
    group, time = np.divmod(np.arange(groups * times), times)
    return table(*values.reshape(3, -1), time=time.astype(float), **({"group": group} if names_groups else {}))


def noise_columns(rng: Random) -> Rows:
    return Rows(rng.normal(size=(300, 20)), tuple(Feature(f"x{at}") for at in range(20)), target=rng.normal(size=300))


@dataclass(frozen=True)
class Case:
    name: str
    draw: Callable[[Random], Rows]
    model: str = "linear"
    preprocessing: dict[str, Any] = field(default_factory=dict)


UNEQUAL = [150, 60, 30, 20, 10, 10, 5, 5, 5, 5]
CASES = [
    Case("well behaved, 200 rows", plain),
    Case("well behaved, 20 rows", partial(plain, rows=20)),
    Case("well behaved", plain, "logistic"),
    Case("overdispersed", plain, "poisson"),
    Case("overdispersed, 50 rows", partial(plain, rows=50), "poisson"),
    Case("unequal spread, 300 rows", partial(unequal_spread, rows=300)),
    Case("unequal spread, 40 rows", partial(unequal_spread, rows=40)),
    Case("unequal spread, exponential", partial(unequal_spread, rows=200, spread=np.exp)),
    Case("unequal spread, mild", partial(unequal_spread, rows=100, spread=lambda x: np.exp(x / 4))),
    Case("unequal spread, least at the ends", partial(unequal_spread, rows=200, spread=lambda x: 1 / (1 + x**2))),
    Case("unequal spread, skewed term", skewed_term),
    Case("unequal spread, a noisy level of 10 rows", partial(rare_level, spread=3)),
    *(Case("weights", weighted, model) for model in ("linear", "logistic", "poisson")),
    Case("every row twice", copied),
    Case("every row twice, 600 rows", partial(copied, rows=300), "logistic"),
    *(Case("20% missing", missing, model) for model in ("linear", "logistic")),
    Case("20% missing, impute: knn", missing, preprocessing={"impute": "knn"}),
    Case("missing by the target", partial(missing, by_target=True)),
    Case("missing category, encode: target", missing_category, preprocessing={"encode": "target"}),
    Case("balance: oversample", plain, "logistic", {"balance": "oversample"}),
    Case("select: anova", noise_columns, preprocessing={"select": {"name": "anova", "k": 1}}),
    *(Case("10 groups", partial(grouped, sizes=[30] * 10), model) for model in TASKS),
    Case("10 groups, term constant in each", partial(grouped, sizes=[30] * 10, own_part=0)),
    Case("5 groups", partial(grouped, sizes=[40] * 5)),
    *(Case("10 unequal groups", partial(grouped, sizes=UNEQUAL), model) for model in ("linear", "logistic")),
    Case("30 groups, one with 82% of the rows", partial(grouped, sizes=[660] + [5] * 29)),
    Case("20 groups, 3 treated", partial(grouped, sizes=[10] * 20, treated=3)),
    Case("AR(0), 100 rows", partial(series, rows=100, rho=0)),
    *(Case("AR(0.8), 300 rows", partial(series, rows=300, rho=0.8), model) for model in TASKS),
    Case("AR(0.5), 30 rows", partial(series, rows=30, rho=0.5)),
    Case("AR(0.9), 50 rows", partial(series, rows=50, rho=0.9)),
    Case("AR(0.95), 200 rows", partial(series, rows=200, rho=0.95)),
    Case("AR(0.9), 2,000 rows", partial(series, rows=2000, rho=0.9)),
    Case("AR(0.8), a trend, 100 rows", partial(series, rows=100, rho=0.8, trend=True)),
    Case("AR(0.8), in file order", partial(series, rows=200, rho=0.8, dated=False)),
    Case("MA(5) series", moving_average),
    Case("random walks", random_walks),
    Case("panel of 10 x 40", partial(panel, groups=10, times=40, common=0)),
    Case("panel of 10 x 40, common shocks", partial(panel, groups=10, times=40, common=1)),
    Case("panel of 50 x 10, common shocks", partial(panel, groups=50, times=10, common=0.5)),
    Case("panel without its groups", partial(panel, groups=10, times=40, common=1, names_groups=False)),
]


def with_outcome(rows: Rows, model: str, rng: Random) -> Rows:
    """Turns the continuous target into classes or counts."""
    if model == "poisson":
        return replace(rows, target=rng.poisson(np.exp(1 + 0.7 * rows.y)).astype(float))
    if model == "linear":
        return rows
    return replace(rows, target=np.digitize(rows.y, [0] if model == "logistic" else [-0.5, 0.5]))


def null_p_value(case: Case, rng: Random) -> tuple[float | None, str]:
    """The p-value of the first term, and the kind of errors behind it."""
    task, model = TASKS[case.model], "logistic" if case.model == "multinomial" else case.model
    config = Config.model_validate({"data": {"target": "y"}, "model": model, "preprocessing": case.preprocessing})
    rows = with_outcome(case.draw(rng), case.model, rng)
    training, unseen, features = NumberedRows(rows, np.arange(len(rows))), None, rows.features
    if "select" in case.preprocessing:
        parts = np.split(np.arange(len(rows)), [len(rows) * 4 // 5])
        training, unseen = (NumberedRows(rows.take(part), part) for part in parts)
        correlations = np.corrcoef(training.rows.y, training.rows.values.T)[0, 1:]
        features = (rows.features[np.abs(correlations).argmax()],)
    family = family_of(model, task)
    assert family is not None
    found = Inference(training, unseen, config, StepContext(task, RowSplitter(task)), family, features).fields()
    return found["coefficients"][1].p, found["basis"].errors


def main(data: Path | None, draws: int, only: str = "") -> bool:
    """Prints a Markdown table, and says whether every rate is between 2.5% and 7.5%. It needs no `data`."""
    print("| null case | model | p < 0.05 | commonest errors | |\n|---|---|---|---|---|")
    held = True
    for case in CASES:
        if only not in case.name:
            continue
        with warnings.catch_warnings(action="ignore"):
            results = [null_p_value(case, np.random.default_rng(seed)) for seed in range(draws)]
        rate = np.mean([p < 0.05 for p, _ in results if p is not None])
        kinds = [kind for _, kind in results]
        commonest = max(sorted(set(kinds)), key=kinds.count)
        is_level = bool(LOWEST <= rate <= HIGHEST)
        errors = f"{commonest} ({kinds.count(commonest) / draws:.0%})"
        print(f"| {case.name} | {case.model} | {rate:.1%} | {errors} | {'' if is_level else 'missed'} |", flush=True)
        held &= is_level
    return held


if __name__ == "__main__":
    sys.exit(not main(None, int(sys.argv[1]) if len(sys.argv) > 1 else 1000, *sys.argv[2:3]))
