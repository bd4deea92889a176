"""The same grids on the same folds: `mlrun tune` beside `GridSearchCV(n_jobs=-1)`, whole process."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from harness import DataSet, geometric_mean, print_header, print_row, run_mlrun, run_peer

ROUNDS = [50, 100, 150, 200, 250]
RATES = [0.05, 0.1]


def penalties(low: float, high: float) -> list[float]:
    return [float(f"{value:.4g}") for value in np.geomspace(low, high, 30)]


# Each model's fixed parameters and grid.
GRIDS: dict[str, tuple[dict[str, Any], dict[str, list[Any]]]] = {
    "lightgbm": ({}, {"n_estimators": ROUNDS, "learning_rate": RATES, "num_leaves": [15, 63]}),
    "xgboost": ({}, {"n_estimators": ROUNDS, "learning_rate": RATES, "max_depth": [3, 6]}),
    "catboost": ({}, {"iterations": ROUNDS, "learning_rate": RATES, "depth": [4, 6]}),
    "random_forest": ({}, {"n_estimators": [25, 50, 75, 100], "min_samples_leaf": [1, 5]}),
    "logistic": ({"max_iter": 1000}, {"C": penalties(1e-3, 1e2)}),
    "lasso": ({}, {"alpha": penalties(1e-1, 1e3)}),
    "ridge": ({}, {"alpha": penalties(1e-2, 1e4)}),
    "knn": ({}, {"n_neighbors": list(range(1, 51))}),
}
CASES = {
    "lightgbm": ("adult", "spambase"),
    "xgboost": ("california_housing", "caravan"),
    "catboost": ("telco_churn", "bike_hourly"),
    "random_forest": ("phoneme", "mammography"),
    "logistic": ("adult", "credit_default"),
    "lasso": ("ames", "diamonds"),
    "ridge": ("abalone", "bike_hourly"),
    "knn": ("california_housing", "oil_spill"),
}


def compare_grids(data_set: Callable[[str], DataSet], peers: Path, only: list[str]) -> None:
    print_header("model", "data", "GridSearchCV, s", "mlrun, s", "faster by", "largest relative score difference")
    ratios = []
    for model, name in ((model, name) for model, names in CASES.items() for name in names):
        if only and not {model, name} & set(only):
            continue
        data, (params, grid) = data_set(name), GRIDS[model]
        scales = model in ("logistic", "lasso", "ridge", "knn")
        encode = "onehot" if scales else "ordinal"
        theirs, peer = run_peer(peers, "grid_search.py", data, model=model, params=params, grid=grid, encode=encode)
        steps = {"impute": "median", "missing_indicator": False, "scale": "standard" if scales else "none"}
        config = {
            "preprocessing": {**steps, "encode": encode},
            "model": {"name": model, "defaults": "library", "params": params, "space": grid},
            "search": {"strategy": "grid"},
        }
        ours, result = run_mlrun("tune", data, config, given_folds=True)
        ratios.append(theirs / ours)
        print_row(model, name, theirs, ours, ratios[-1], _largest_difference(peer, result))
    print(f"\nGeometric mean {geometric_mean(ratios):.2f}x, least {min(ratios):.2f}x.")


def _largest_difference(peer: Any, result: Any) -> float:
    ours = {frozenset(each["searched"].items()): each["cv"][result["metric"]]["mean"] for each in result["candidates"]}
    pairs = zip(peer["points"], peer["scores"], strict=True)
    return max(abs(ours[frozenset(point.items())] / score - 1) for point, score in pairs)
