"""The same grids on the same folds: `mlrun tune` beside `GridSearchCV(n_jobs=-1)`, whole process."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from harness import DataSet, geometric_mean, print_header, print_row, run_mlrun, run_peer

Grid = dict[str, list[Any]]

ROUNDS = [50, 100, 150, 200, 250]
RATES = [0.05, 0.1]


def penalties(low: float, high: float) -> list[float]:
    return [float(f"{value:.4g}") for value in np.geomspace(low, high, 30)]


# Each model's fixed parameters and grid.
GRIDS: dict[str, tuple[dict[str, Any], Grid]] = {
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


# Grids as tutorials write them: the model, its fixed parameters and its grid.
TUTORIALS: dict[str, tuple[str, dict[str, Any], Grid]] = {
    "forest": (
        "random_forest",
        {},
        {"n_estimators": [50, 100, 200], "max_depth": [None, 10, 20, 30], "min_samples_split": [2, 5, 10]},
    ),
    "tree": (
        "decision_tree",
        {},
        {"max_depth": [3, 5, 7, 10, None], "min_samples_split": [2, 5, 10, 20], "min_samples_leaf": [1, 2, 5, 10]},
    ),
    "svm": ("svm", {}, {"C": [0.1, 1, 10, 100], "gamma": [1, 0.1, 0.01, 0.001]}),
    "boosting": (
        "gradient_boosting",
        {},
        {"n_estimators": [50, 100, 200], "learning_rate": [0.01, 0.1, 0.2], "max_depth": [3, 4, 5]},
    ),
    "neighbours": ("knn", {}, {"n_neighbors": list(range(1, 31, 2)), "weights": ["uniform", "distance"], "p": [1, 2]}),
    "pca": (
        "logistic",
        {"max_iter": 1000},
        {"preprocessing.reduce.n_components": [5, 10, 15, 20, 30], "C": [0.001, 0.01, 0.1, 1, 10, 100]},
    ),
    "selection": (
        "ridge",
        {},
        {"preprocessing.select.k": [2, 4, 6, 8, 10, 12, 15, 20], "alpha": [0.001, 0.01, 0.1, 1, 10, 100, 1000]},
    ),
    "elastic_net": (
        "elastic_net",
        {},
        {"alpha": [0.0001, 0.001, 0.01, 0.1, 1, 10, 100], "l1_ratio": [0.1, 0.3, 0.5, 0.7, 0.9]},
    ),
}
TUTORIAL_CASES = {
    "forest": ("german_credit", "spambase"),
    "tree": ("spambase", "california_housing"),
    "svm": ("spambase", "abalone"),
    "boosting": ("german_credit", "hitters"),
    "neighbours": ("spambase", "parkinsons_telemonitoring"),
    "pca": ("adult", "caravan"),
    "selection": ("credit_default", "ames"),
    "elastic_net": ("diamonds", "ames"),
}
# The step that a searched name belongs to.
STEPS = {"preprocessing.reduce.n_components": {"reduce": "pca"}, "preprocessing.select.k": {"select": "anova"}}
TREE_MODELS = ("lightgbm", "xgboost", "catboost", "random_forest", "decision_tree", "gradient_boosting")


def compare_grids(data_set: Callable[[str], DataSet], peers: Path, only: list[str]) -> None:
    _compare({model: (model, *GRIDS[model]) for model in GRIDS}, CASES, data_set, peers, only)


def compare_tutorials(data_set: Callable[[str], DataSet], peers: Path, only: list[str]) -> None:
    _compare(TUTORIALS, TUTORIAL_CASES, data_set, peers, only)


def grid_config(model: str, params: dict[str, Any], grid: Grid) -> dict[str, Any]:
    """The peer's steps and the library's defaults."""
    scale, encode = ("none", "ordinal") if model in TREE_MODELS else ("standard", "onehot")
    steps = {"impute": "median", "missing_indicator": False, "scale": scale, "encode": encode}
    for name in grid:
        steps |= STEPS.get(name, {})
    return {
        "preprocessing": steps,
        "model": {"name": model, "defaults": "library", "params": params, "space": grid},
        "search": {"strategy": "grid"},
    }


def _compare(
    grids: dict[str, tuple[str, dict[str, Any], Grid]],
    cases: dict[str, tuple[str, str]],
    data_set: Callable[[str], DataSet],
    peers: Path,
    only: list[str],
) -> None:
    times = ("GridSearchCV, s", "mlrun, s", "faster by")
    print_header("grid", "data", *times, "largest relative score difference", "same winner")
    ratios = []
    for label, name in ((label, name) for label, names in cases.items() for name in names):
        if only and not {label, name} & set(only):
            continue
        data = data_set(name)
        model, params, grid = grids[label]
        config = grid_config(model, params, grid)
        encode = config["preprocessing"]["encode"]
        theirs, peer = run_peer(peers, "grid_search.py", data, model=model, params=params, grid=grid, encode=encode)
        ours, result = run_mlrun("tune", data, config, given_folds=True)
        ratios.append(theirs / ours)
        scores = dict(zip(map(_key, peer["points"]), peer["scores"], strict=True))
        print_row(
            label, name, theirs, ours, ratios[-1], _largest_difference(scores, result), _same_winner(scores, result)
        )
    print(f"\nGeometric mean {geometric_mean(ratios):.2f}x, least {min(ratios):.2f}x.")


def _key(point: dict[str, Any]) -> frozenset[Any]:
    return frozenset(point.items())


def _largest_difference(peer_scores: dict[Any, float], result: Any) -> float:
    ours = {_key(each["searched"]): each["cv"][result["metric"]]["mean"] for each in result["candidates"]}
    return max(abs(ours[point] / score - 1) for point, score in peer_scores.items())


def _same_winner(peer_scores: dict[Any, float], result: Any) -> str:
    """Whether the peer gives mlrun's winner its best score, or else how far behind it is."""
    best = (max if result["higher_is_better"] else min)(peer_scores.values())
    gap = abs(peer_scores[_key(result["best"]["searched"])] / best - 1)
    return "yes" if gap < 1e-9 else f"no, {100 * gap:.2g}% behind"
