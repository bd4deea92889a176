"""The models that `auto` tries, as a table. To try another model, add a row to `PORTFOLIO`."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from mlrun.automl import costs
from mlrun.automl.serving_costs import FOREST_OUTPUT_BYTES, FOREST_SPLIT_BYTES, forest_leaves
from mlrun.config.settings import ModelEntry
from mlrun.models.boosters.sizing import column_share, is_small, leaf_rows, share_by_width
from mlrun.models.declaration import Params, Problem
from mlrun.models.gaussian_process.experts import limit_for_final_fit
from mlrun.models.gaussian_process.model import expert_rows
from mlrun.pipeline.steps.engineered.means import MAX_CLASSES
from mlrun.pipeline.steps.ratios import may_benefit_from_ratios

# The label of the member that nearly always runs, and whose measured time corrects the other boosters' costs.
FIRST_BOOSTER = "lightgbm"
# `fit` stops before this tier.
TUNE_ONLY_TIER = 5

_USUAL_EPOCHS = 50
_FEW_ROWS = 3000
_LARGE_EXPERT_ROWS = 4500
_MAX_FOREST_BYTES = 9_000_000
# A table is wide if it has more columns than the first figure, and fewer rows for each than the second.
_MANY_COLUMNS = 1000
_FEW_ROWS_PER_COLUMN = 5
# Of a wide table, a member sees only this many columns by default: those that are most related to the target.
_SCREENED_COLUMNS = 40
# With many classes, a booster that costs more than the first figure needs this many rows for each class. One that
# costs more than the second is left out in any case.
_ROWS_PER_CLASS_FOR_BOOSTING = 100
_CHEAP_BOOSTER_SECONDS = 30
_MAX_BOOSTER_SECONDS = 3000


@dataclass(frozen=True)
class PortfolioRow:
    """A member of the portfolio, for any table. Whatever depends on the table is a function of it."""

    model: str
    # Tells apart members of the same model, and is appended to the label.
    variant: str = ""
    # Members run tier by tier, best value for time first, and each tier is one batch.
    tier: int = field(kw_only=True)
    # Its tier on a large table, if that is another.
    tier_if_large: int | None = None
    # Its tier under `tune`, whatever the table, if that is another.
    tier_if_tuned: int | None = None
    seconds: Callable[[Problem], float] = field(kw_only=True)
    applies: Callable[[Problem], bool] = lambda problem: True
    params: Callable[[Problem], Params] = lambda problem: {}
    options: Params = field(default_factory=dict)
    preprocessing: Params = field(default_factory=dict)
    # The member whose built-in space `tune` searches when this one earns weight. By default, this one.
    searched_as: str | None = None
    # A member that is good where this one is. If that has earned little weight, this one waits until the end.
    similar_to: str | None = None
    # A parameter that its time is proportional to, with the value that `seconds` assumes.
    length: Callable[[Problem], tuple[str, int] | None] = lambda problem: None
    # Whether it runs whatever it costs. Under a time limit it then shortens itself.
    is_essential: Callable[[Problem], bool] = lambda problem: False
    # How many of a wide table's columns it sees, or None for all.
    screened_columns: int | None = _SCREENED_COLUMNS

    def as_seen(self, problem: Problem) -> Problem:
        """Return the table in the shape in which it reaches the model."""
        return replace(problem, features=problem.features[: self.screened_columns]) if _is_wide(problem) else problem

    def tier_for(self, problem: Problem, tunes: bool) -> int:
        """Return its tier for this table, under `tune` or under `fit`."""
        if tunes and self.tier_if_tuned:
            return self.tier_if_tuned
        return self.tier if self.tier_if_large is None or is_small(problem) else self.tier_if_large

    def entry_for(self, problem: Problem) -> ModelEntry:
        """Return its config entry for this table."""
        seen = self.as_seen(problem)
        screening = {"select": {"name": "anova", "k": self.screened_columns}}
        settings = {
            "name": self.model,
            "label": f"{self.model}_{self.variant}" if self.variant else None,
            "params": self.params(seen),
            "options": self.options,
            "preprocessing": self.preprocessing
            if seen.features == problem.features
            else self.preprocessing | screening,
        }
        return ModelEntry.model_validate({key: value for key, value in settings.items() if value})


def _is_classification(problem: Problem) -> bool:
    return problem.task.is_classification


def _is_regression(problem: Problem) -> bool:
    return not problem.task.is_classification


def _has_numbers(problem: Problem) -> bool:
    return any(feature.type == "numeric" for feature in problem.features)


def _is_wide(problem: Problem) -> bool:
    return not problem.text_columns and len(problem.features) > max(_MANY_COLUMNS, problem.rows / _FEW_ROWS_PER_COLUMN)


def _suits_ratios(problem: Problem) -> bool:
    return may_benefit_from_ratios(problem) and not _is_wide(problem)


def _suits_engineering(problem: Problem) -> bool:
    return not problem.text_columns and not _is_wide(problem) and len(problem.task.classes) <= MAX_CLASSES


def _suits_boosting(problem: Problem) -> bool:
    """A booster grows a tree for each class in every round, and learns little from a class of few rows."""
    seconds = costs.lightgbm_seconds(problem)
    if not costs.has_many_classes(problem) or seconds <= _CHEAP_BOOSTER_SECONDS:
        return True
    return problem.rows / costs.n_outputs(problem) >= _ROWS_PER_CLASS_FOR_BOOSTING and seconds <= _MAX_BOOSTER_SECONDS


def _suits_lda(problem: Problem) -> bool:
    """Its one shared covariance needs few rows of each class, and its cost hardly grows with the classes."""
    return costs.has_many_classes(problem) and not problem.text_columns


def _stands_in_for_booster(problem: Problem) -> bool:
    return not _suits_boosting(problem) and not problem.text_columns


def _first_booster_params(problem: Problem) -> Params:
    # A leaf has a histogram of every column. Few rows need few bins, and small trees find the few columns that matter.
    leaves = 4 if problem.rows < _FEW_ROWS else 8
    small_trees = {"max_bin": 15, "num_leaves": leaves, "colsample_bytree": 0.5, "learning_rate": 0.2}
    return small_trees if _is_wide(problem) else {}


def _n_trees(problem: Problem) -> int:
    if problem.rows < _FEW_ROWS:
        return 100
    return 60 if is_small(problem) else 40


def _forest_params(problem: Problem) -> Params:
    params: Params = {"n_estimators": _n_trees(problem)}
    # For classes, the library's own share of the columns is already small.
    if _is_regression(problem):
        params["max_features"] = share_by_width(problem, 0.8)
    # With many classes, the leaves of a tree that is cut short would be larger than the splits that it saves.
    if problem.task.kind != "multiclass":
        leaf_bytes = FOREST_SPLIT_BYTES + FOREST_OUTPUT_BYTES * (len(problem.task.classes) or 1)
        max_leaves = _MAX_FOREST_BYTES // (leaf_bytes * _n_trees(problem))
        if forest_leaves(params, problem) > max_leaves:
            params["max_leaf_nodes"] = max_leaves
    return params


def _shallow_params(problem: Problem) -> Params:
    params = {"num_leaves": 6, "colsample_bytree": column_share(problem, 0.5), "subsample": 0.8}
    return params if is_small(problem) else {**params, "learning_rate": 0.15}


def _randomised_params(problem: Problem) -> Params:
    return {
        "extra_trees": True,
        "num_leaves": 32 if is_small(problem) else 96,
        "reg_lambda": 0.3,
        "learning_rate": 0.08 if is_small(problem) else 0.15,
        "min_child_samples": max(2, leaf_rows(problem) // 4),
    }


def _engineered_params(problem: Problem) -> Params:
    leaves = 16 if is_small(problem) else 48
    return {**_randomised_params(problem), "num_leaves": leaves, "colsample_bytree": 0.4}


PORTFOLIO = (
    PortfolioRow("lda", tier=1, seconds=costs.lda_seconds, applies=_suits_lda, is_essential=_stands_in_for_booster),
    PortfolioRow("knn", tier=2, seconds=costs.knn_seconds, applies=_stands_in_for_booster),
    PortfolioRow("logistic", tier=1, seconds=costs.linear_seconds, applies=_is_classification, screened_columns=None),
    PortfolioRow("ridge", tier=1, seconds=costs.linear_seconds, applies=_is_regression, screened_columns=None),
    PortfolioRow(
        "logistic",
        "screened",
        tier=1,
        seconds=costs.linear_seconds,
        applies=lambda problem: _is_wide(problem) and _is_classification(problem),
        screened_columns=5,
    ),
    PortfolioRow(
        "lasso",
        tier=1,
        seconds=costs.linear_seconds,
        applies=lambda problem: _is_wide(problem) and _is_regression(problem),
        screened_columns=_MANY_COLUMNS,
    ),
    PortfolioRow(
        FIRST_BOOSTER,
        tier=1,
        seconds=costs.lightgbm_seconds,
        params=_first_booster_params,
        is_essential=_suits_boosting,
        screened_columns=None,
    ),
    PortfolioRow("gaussian_process", tier=1, seconds=costs.gaussian_process_seconds),
    PortfolioRow(
        "lightgbm",
        "engineered",
        tier=5,
        tier_if_tuned=2,
        seconds=costs.lightgbm_engineered_seconds,
        applies=_suits_engineering,
        params=_engineered_params,
        options={"rescale": True},
        preprocessing={"polynomial": "engineered"},
    ),
    PortfolioRow(
        "lightgbm",
        "random",
        tier=2,
        tier_if_large=5,
        seconds=costs.lightgbm_with_ratios_seconds,
        applies=_suits_ratios,
        params=_randomised_params,
        # Its penalty is meant for weights of mean 1, unlike one that a user writes.
        options={"rescale": True},
        preprocessing={"polynomial": "ratios"},
        searched_as="lightgbm_ratios",
    ),
    PortfolioRow(
        "lightgbm",
        "random",
        tier=2,
        tier_if_large=5,
        seconds=costs.lightgbm_seconds,
        applies=lambda problem: not _suits_ratios(problem),
        params=_randomised_params,
        options={"rescale": True},
        searched_as="lightgbm",
    ),
    PortfolioRow(
        "lightgbm",
        "ratios",
        tier=5,
        tier_if_large=2,
        tier_if_tuned=4,
        seconds=costs.lightgbm_with_ratios_seconds,
        applies=_suits_ratios,
        preprocessing={"polynomial": "ratios"},
    ),
    PortfolioRow(
        "gaussian_process",
        "log",
        tier=5,
        tier_if_tuned=3,
        seconds=costs.gaussian_process_seconds,
        applies=_is_regression,
        preprocessing={"target_transform": "log"},
        searched_as="gaussian_process",
    ),
    PortfolioRow(
        "catboost",
        "engineered",
        tier=5,
        tier_if_tuned=3,
        seconds=lambda problem: 2.5 * costs.catboost_seconds(problem),
        applies=_suits_engineering,
        params=lambda problem: {"border_count": 64},
        preprocessing={"polynomial": "engineered"},
        searched_as="lightgbm_engineered",
        similar_to="lightgbm_engineered",
    ),
    PortfolioRow("catboost", tier=3, seconds=costs.catboost_seconds),
    PortfolioRow(
        "extra_trees",
        tier=2,
        tier_if_large=3,
        seconds=lambda problem: _n_trees(problem) * costs.tree_seconds(problem),
        params=_forest_params,
        length=lambda problem: ("n_estimators", _n_trees(problem)),
    ),
    PortfolioRow(
        "gaussian_process",
        "power",
        tier=5,
        tier_if_tuned=3,
        seconds=costs.gaussian_process_seconds,
        applies=_has_numbers,
        preprocessing={"transform": "power"},
        searched_as="gaussian_process",
    ),
    PortfolioRow(
        "mlp",
        tier=3,
        tier_if_large=2,
        tier_if_tuned=3,
        seconds=costs.mlp_seconds,
        # A network runs off in a straight line beyond the values that it has seen.
        preprocessing={"outliers": {"name": "clip", "lower": 0.001, "upper": 0.999}},
        similar_to="gaussian_process",
        length=lambda problem: ("max_iter", _USUAL_EPOCHS),
    ),
    PortfolioRow(
        "extra_trees",
        "ratios",
        tier=5,
        tier_if_tuned=4,
        seconds=lambda problem: 3 * _n_trees(problem) * costs.tree_seconds(problem),
        applies=lambda problem: _is_classification(problem) and _suits_ratios(problem),
        params=lambda problem: {**_forest_params(problem), "criterion": "entropy", "max_features": 0.15},
        preprocessing={"polynomial": {"name": "ratios", "k": 40}},
        searched_as="extra_trees",
        similar_to="extra_trees",
    ),
    PortfolioRow(
        "gaussian_process",
        "unmixed",
        tier=4,
        seconds=costs.gaussian_process_seconds,
        params=lambda problem: {"mixing": 0.0, "noise_factor": 0.5},
        searched_as="gaussian_process",
        similar_to="gaussian_process",
    ),
    PortfolioRow(
        "lightgbm", "shallow", tier=4, seconds=costs.lightgbm_seconds, params=_shallow_params, searched_as="lightgbm"
    ),
    PortfolioRow(
        "gaussian_process",
        "exact",
        tier=5,
        seconds=lambda problem: costs.gaussian_process_seconds(problem, _LARGE_EXPERT_ROWS),
        applies=lambda problem: problem.rows > limit_for_final_fit(problem.rows, expert_rows(problem)),
        params=lambda problem: {"expert_rows": limit_for_final_fit(problem.rows, _LARGE_EXPERT_ROWS)},
        preprocessing={"transform": "power"},
        searched_as="gaussian_process",
        similar_to="gaussian_process_power",
    ),
    PortfolioRow(
        "gaussian_process",
        "quantile",
        tier=5,
        seconds=costs.gaussian_process_seconds,
        applies=_has_numbers,
        params=lambda problem: {"mixing": 0.2, "steps": 30},
        preprocessing={"transform": "quantile"},
        searched_as="gaussian_process",
    ),
)
