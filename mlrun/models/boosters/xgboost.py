"""XGBoost: its parameters, mlrun's defaults for it and its built-in search."""

import math
from collections.abc import Collection
from typing import Any

from mlrun.config.settings import Range, Space
from mlrun.core.capabilities import Capabilities
from mlrun.core.errors import ConfigError
from mlrun.models.allowed_values import COUNT, FLAG, NON_NEGATIVE, POSITIVE, PROBABILITY, SHARE, WHOLE, Number, OneOf
from mlrun.models.boosters.booster import SET_BY_DEVICE, SET_BY_TYPES, Booster, Training
from mlrun.models.boosters.sizing import column_share, column_shares, is_small, leaf_rows
from mlrun.models.boosters.trees import RoundsPath
from mlrun.models.boosters.xgboost_training import train_xgboost
from mlrun.models.declaration import MODELS, Params, Problem, Setting

_SYNONYMS = {
    "eta": "learning_rate",
    "lambda": "reg_lambda",
    "alpha": "reg_alpha",
    "min_split_loss": "gamma",
    "seed": "random_state",
    "nthread": "n_jobs",
    "num_boost_round": "n_estimators",
}
_SHARED = (
    *("n_estimators", "learning_rate", "objective", "random_state", "early_stopping_rounds"),
    *("monotone_constraints", "interaction_constraints"),
)


@MODELS.declare
class XGBoost(Booster):
    name = "xgboost"
    summary = "Gradient-boosted trees grown level by level (XGBoost), with DART."
    complexity = {"n_estimators": 1, "max_depth": 1, "max_leaves": 1, "min_child_weight": -1, "reg_lambda": -1}
    library_rate = 0.3
    losses = {
        "binary": {"binary:logistic": "binary", "reg:logistic": "binary", "binary:logitraw": "binary"},
        "multiclass": {"multi:softprob": "softmax", "multi:softmax": "softmax"},
        "regression": {
            "reg:squarederror": "identity",
            "reg:squaredlogerror": "identity",
            "reg:absoluteerror": "identity",
            "reg:pseudohubererror": "identity",
            "reg:quantileerror": "identity",
            "reg:logistic": "logistic",
            "count:poisson": "exp",
            "reg:gamma": "exp",
            "reg:tweedie": "exp",
        },
    }
    target_scalings = {
        **dict.fromkeys(("reg:squarederror", "reg:absoluteerror", "reg:quantileerror"), "precise"),
        **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie"), "log_link"),
        "reg:pseudohubererror": "standard",
    }
    in_units = {
        "target": ("reg_alpha", "gamma", "max_delta_step", "base_score", "huber_slope"),
        "weights": ("reg_alpha", "gamma", "reg_lambda", "min_child_weight"),
    }
    allowed = {
        "booster": OneOf(("gbtree", "dart")),
        "tree_method": OneOf(("auto", "hist", "approx", "exact")),
        "grow_policy": OneOf(("depthwise", "lossguide")),
        "sampling_method": OneOf(("uniform", "gradient_based")),
        "multi_strategy": OneOf(("one_output_per_tree", "multi_output_tree")),
        "sample_type": OneOf(("uniform", "weighted")),
        "normalize_type": OneOf(("tree", "forest")),
        "max_bin": Number(2, whole=True),
        "tweedie_variance_power": Number(1, 2),
        "base_score": Number(-math.inf),
        "huber_slope": POSITIVE,
        **dict.fromkeys(("one_drop", "seed_per_iteration"), FLAG),
        **dict.fromkeys(("max_depth", "max_leaves"), WHOLE),
        **dict.fromkeys(("num_parallel_tree", "max_cat_to_onehot", "max_cat_threshold", "max_cached_hist_node"), COUNT),
        **dict.fromkeys(("subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode"), SHARE),
        **dict.fromkeys(("rate_drop", "skip_drop", "quantile_alpha"), PROBABILITY),
        **dict.fromkeys(("reg_alpha", "reg_lambda", "gamma", "min_child_weight"), NON_NEGATIVE),
        **dict.fromkeys(("max_delta_step", "scale_pos_weight"), NON_NEGATIVE),
    }
    refused = {
        "device": SET_BY_DEVICE,
        "feature_types": SET_BY_TYPES,
        "missing": "List the spellings of a missing value under data.missing.",
        "class_weight": "XGBoost would ignore it. Use scale_pos_weight, or preprocessing.balance: weights.",
    }
    ignored = (
        *("n_jobs", "verbosity", "importance_type", "num_class", "eval_metric"),
        *("enable_categorical", "validate_parameters"),
    )

    def capabilities(self, setting: Setting) -> Capabilities:
        levels = 0 if setting.params.get("tree_method") == "exact" else 1000
        return Capabilities(missing=True, category_levels=levels, tree=True, sparse=True)

    def canonical_name(self, parameter: str) -> str:
        return _SYNONYMS.get(parameter, parameter)

    def parameter_names(self) -> Collection[str]:
        return [*_SHARED, *self.allowed, *self.ignored, *_SYNONYMS]

    def revises_trees(self, params: Params) -> bool:
        return params.get("booster") == "dart" or bool(params.get("rate_drop") or params.get("one_drop"))

    def needs_cpu(self, parameter: str, value: Any) -> bool:
        return (parameter, value) == ("tree_method", "exact")

    def check_combination(self, params: Params, problem: Problem) -> None:
        if params.get("objective") == "reg:quantileerror" and "quantile_alpha" not in params:
            hint = "Add quantile_alpha, such as 0.9."
            raise ConfigError("The quantile loss needs its quantile.", hint=hint, key="params.objective")

    def tree_defaults(self, given: Params, problem: Problem) -> Params:
        return {
            "max_depth": 4 if problem.rows < 2000 else 6 if problem.rows < 100_000 else 7,
            "min_child_weight": _leaf_weight(problem),
            "colsample_bytree": column_share(problem),
            "subsample": 0.8 if is_small(problem) else 1.0,
            "max_cat_threshold": 8,
        }

    def space(self, given: Setting, problem: Problem) -> Space:
        return {
            "max_depth": Range(low=1, high=_most_depth(problem)),
            "min_child_weight": Range(low=_leaf_weight(problem) / 20, high=_leaf_weight(problem) * 30, log=True),
            "colsample_bytree": column_shares(problem),
            "colsample_bynode": Range(low=0.3, high=1.0),
            "subsample": Range(low=0.5, high=1.0),
            "reg_lambda": Range(low=0.01, high=100.0, log=True),
        }

    def portfolio(self, problem: Problem) -> list[Params]:
        # Shallow trees come late: they need so many more rounds that they cost more in all.
        usual = [(6, 1.0, 1.0, 1.0, 1.0, 1.0)]
        randomised = [(4, 0.2, 1.25, 0.6, 0.7, 0.1), (10, 0.05, 1.25, 0.35, 0.7, 1.0)]
        points = [
            *(randomised + usual if is_small(problem) else usual + randomised),
            (3, 1.0, 0.6, 1.0, 1.0, 1.0),
            (5, 0.1, 1.25, 0.3, 0.6, 1.0),
            (10, 2.0, 0.8, 0.6, 0.9, 10.0),
            (4, 5.0, 0.4, 1.0, 0.8, 30.0),
            (1, 0.5, 0.6, 1.0, 0.8, 1.0),
        ]
        return [
            {
                "max_depth": min(depth, _most_depth(problem)),
                "min_child_weight": round(leaf * _leaf_weight(problem), 4),
                "colsample_bytree": column_share(problem, columns),
                "colsample_bynode": node_columns,
                "subsample": subsample,
                "reg_lambda": penalty,
            }
            for depth, leaf, columns, node_columns, subsample, penalty in points
        ]

    def train(self, training: Training) -> RoundsPath:
        return train_xgboost(training)


def _leaf_weight(problem: Problem) -> float:
    """The least sum of hessians in a leaf. A row adds 1 to it in regression, and less the more classes there are."""
    per_row = {"binary": 0.05, "multiclass": 0.01}.get(problem.task.kind, 0.25)
    return round(leaf_rows(problem) * per_row, 2)


def _most_depth(problem: Problem) -> int:
    return max(4, min(12, int(math.log2(problem.rows)) - 2))
