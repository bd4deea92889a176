"""LightGBM: its parameters, mlrun's defaults for it and its built-in search."""

from collections.abc import Collection
from functools import cache
from typing import Any

from mlrun.config.settings import Range, Space
from mlrun.core.capabilities import Capabilities
from mlrun.core.errors import ConfigError
from mlrun.models.allowed_values import COUNT, FLAG, NON_NEGATIVE, POSITIVE, PROBABILITY, SHARE, WHOLE, Number, OneOf
from mlrun.models.boosters.booster import SET_BY_DEVICE, SET_BY_MLRUN, SET_BY_TYPES, Booster, Training
from mlrun.models.boosters.lightgbm_training import train_lightgbm, uses_goss
from mlrun.models.boosters.losses import check_class_weights
from mlrun.models.boosters.sizing import column_share, column_shares, is_small, leaf_rows
from mlrun.models.boosters.trees import RoundsPath
from mlrun.models.declaration import MODELS, Params, Problem, Setting, TargetScaling

# Of a parameter's synonyms, these are the ones that mlrun goes by: those of the scikit-learn wrapper.
_PREFERRED = {
    *("boosting_type", "n_estimators", "subsample_for_bin", "min_split_gain", "min_child_weight", "min_child_samples"),
    *("subsample", "subsample_freq", "colsample_bytree", "reg_alpha", "reg_lambda", "random_state", "n_jobs"),
    "early_stopping_rounds",
}
_LOSSES_WITHOUT_MONOTONE = ("regression_l1", "l1", "mean_absolute_error", "mae", "quantile", "mape")
_REGRESSION_LOSSES = (
    *("regression", "regression_l2", "l2", "mean_squared_error", "mse", "l2_root", "root_mean_squared_error", "rmse"),
    *("huber", "fair", *_LOSSES_WITHOUT_MONOTONE),
)
_GAIN_PENALTIES = ("cegb_penalty_split", "cegb_penalty_feature_lazy", "cegb_penalty_feature_coupled")
_FILES_AND_NETWORK = (
    *("config", "task", "data", "valid", "input_model", "output_model", "snapshot_freq", "save_binary"),
    *("machines", "machine_list_filename", "num_machines", "tree_learner", "forcedbins_filename"),
)


@cache
def _canonical_names() -> dict[str, str]:
    from lightgbm.basic import _ConfigAliases

    names = {"class_weight": "class_weight", "importance_type": "importance_type"}
    for main, synonyms in _ConfigAliases._get_all_param_aliases().items():
        names |= dict.fromkeys(synonyms, next(iter(_PREFERRED.intersection(synonyms)), main))
    return names


@MODELS.declare
class LightGBM(Booster):
    name = "lightgbm"
    summary = "Gradient-boosted trees grown leaf by leaf (LightGBM), with GOSS and DART."
    complexity = {"n_estimators": 1, "num_leaves": 1, "max_depth": 1, "min_child_samples": -1, "reg_lambda": -1}
    library_rate = 0.1
    losses = {
        "binary": {"binary": "binary", "cross_entropy": "binary", "xentropy": "binary"},
        "multiclass": {
            "multiclass": "softmax",
            "softmax": "softmax",
            **dict.fromkeys(("multiclassova", "multiclass_ova", "ova", "ovr"), "one_vs_rest"),
        },
        "regression": {
            **dict.fromkeys(_REGRESSION_LOSSES, "identity"),
            "poisson": "exp",
            "gamma": "exp",
            "tweedie": "exp",
            "cross_entropy": "logistic",
        },
    }
    target_scalings = {
        **{loss: "precise" for loss in _REGRESSION_LOSSES if loss != "mape"},
        **dict.fromkeys(("huber", "fair"), "standard"),
        **dict.fromkeys(("poisson", "gamma", "tweedie"), "log_link"),
    }
    in_units = {
        "target": ("reg_alpha", "min_split_gain", "max_delta_step", "fair_c", *_GAIN_PENALTIES),
        "weights": ("reg_alpha", "min_split_gain", "reg_lambda", "min_child_weight", "cat_l2", *_GAIN_PENALTIES),
        "features": ("zero_as_missing", "linear_lambda"),
    }
    allowed = {
        "boosting_type": OneOf(("gbdt", "dart", "goss", "rf")),
        "data_sample_strategy": OneOf(("bagging", "goss")),
        "num_leaves": Number(2, 131072, whole=True),
        "max_depth": Number(-1, whole=True),
        "max_bin": Number(2, whole=True),
        "tweedie_variance_power": Number(1, 2),
        **dict.fromkeys(("min_child_samples", "subsample_freq"), WHOLE),
        **dict.fromkeys(("min_data_in_bin", "min_data_per_group", "max_cat_threshold", "max_cat_to_onehot"), COUNT),
        **dict.fromkeys(("subsample", "colsample_bytree", "feature_fraction_bynode"), SHARE),
        **dict.fromkeys(("drop_rate", "skip_drop", "top_rate", "other_rate"), PROBABILITY),
        **dict.fromkeys(("reg_alpha", "reg_lambda", "min_split_gain", "min_child_weight"), NON_NEGATIVE),
        **dict.fromkeys(("path_smooth", "cat_smooth", "cat_l2"), NON_NEGATIVE),
        **dict.fromkeys(("scale_pos_weight", "alpha", "sigmoid", "fair_c"), POSITIVE),
        **dict.fromkeys(("extra_trees", "is_unbalance", "linear_tree", "reg_sqrt", "feature_pre_filter"), FLAG),
    }
    refused = {
        "device_type": SET_BY_DEVICE,
        "categorical_feature": SET_BY_TYPES,
        **dict.fromkeys(_FILES_AND_NETWORK, SET_BY_MLRUN),
    }
    ignored = ("n_jobs", "verbosity", "importance_type", "num_class", "metric", "force_row_wise")

    def capabilities(self, setting: Setting) -> Capabilities:
        return Capabilities(missing=True, category_levels=10_000, tree=True, sparse=True)

    def canonical_name(self, parameter: str) -> str:
        return _canonical_names().get(parameter, parameter)

    def parameter_names(self) -> Collection[str]:
        return _canonical_names()

    def revises_trees(self, params: Params) -> bool:
        return params.get("boosting_type") in ("dart", "rf")

    def target_scaling(self, setting: Setting) -> TargetScaling | None:
        return None if setting.params.get("reg_sqrt") else super().target_scaling(setting)

    def parameters_in_units(self, quantity: str, setting: Setting) -> Collection[str]:
        names = super().parameters_in_units(quantity, setting)
        # alpha is the Huber loss's threshold, and under any other loss a quantile.
        return (*names, "alpha") if (quantity, setting.params.get("objective")) == ("target", "huber") else names

    def needs_cpu(self, parameter: str, value: Any) -> bool:
        if parameter == "max_depth":
            return value > 0
        return parameter in ("linear_tree", "monotone_constraints") and bool(value)

    def check_combination(self, params: Params, problem: Problem) -> None:
        if uses_goss(params) and params.get("subsample", 1) < 1:
            raise ConfigError("GOSS samples the rows itself.", hint="Leave subsample out.", key="params.subsample")
        if params.get("is_unbalance") and params.get("scale_pos_weight", 1) != 1:
            raise ConfigError("It clashes with scale_pos_weight.", hint="Give one.", key="params.is_unbalance")
        if params.get("monotone_constraints") and params.get("objective") in _LOSSES_WITHOUT_MONOTONE:
            raise ConfigError(
                f"LightGBM cannot keep the loss '{params['objective']}' monotone.",
                hint="Use huber.",
                key="params.monotone_constraints",
            )

    def completed(self, setting: Setting, problem: Problem) -> Setting:
        setting = super().completed(setting, problem)
        params = setting.params
        shares = [params.get(name, 1) for name in ("subsample", "pos_bagging_fraction", "neg_bagging_fraction")]
        if min(shares) < 1:
            params.setdefault("subsample_freq", 1)
        if "class_weight" in params and not (params["class_weight"] == "balanced" and problem.task.is_classification):
            params["class_weight"] = check_class_weights(params["class_weight"], problem.task, "params.class_weight")
        return setting

    def tree_defaults(self, given: Params, problem: Problem) -> Params:
        defaults: dict[str, Any] = {
            "num_leaves": 15 if problem.rows < 2000 else 31 if problem.rows < 100_000 else 63,
            "min_child_samples": leaf_rows(problem),
            "colsample_bytree": column_share(problem),
            # Without a penalty, leaves of a nearly certain class take huge steps and many-class fits diverge.
            "reg_lambda": 1.0,
            # Lets candidates with other leaf sizes share the binned data.
            "feature_pre_filter": False,
        }
        if problem.task.kind == "multiclass":
            # Spares the many splits that gain nothing once a class is all but certain.
            defaults["min_split_gain"] = 0.001
        if problem.rows < 1000:
            defaults |= {"min_data_in_bin": 1, "min_data_per_group": leaf_rows(problem), "cat_smooth": 2.0}
        return defaults

    def space(self, given: Setting, problem: Problem) -> Space:
        space: Space = {
            "num_leaves": Range(low=2, high=_most_leaves(problem), log=True),
            "min_child_samples": Range(low=2, high=5 * leaf_rows(problem), log=True),
            "colsample_bytree": column_shares(problem),
            "subsample": Range(low=0.5, high=1.0),
            "reg_lambda": Range(low=0.01, high=100.0, log=True),
            "extra_trees": [False, True],
        }
        if uses_goss(given.params):
            del space["subsample"]
        return space

    def portfolio(self, problem: Problem) -> list[Params]:
        usual = [(31, 1.0, 1.0, 1.0, 1.0, False), (6, 1.0, 0.6, 1.0, 1.0, False), (128, 0.4, 0.7, 0.9, 3.0, False)]
        randomised = [
            (12, 0.2, 1.25, 0.7, 0.1, False),
            (8, 0.15, 1.25, 0.8, 0.3, True),
            (96, 0.2, 1.25, 1.0, 0.1, True),
        ]
        restrained = [(16, 2.5, 0.4, 0.8, 20.0, False), (4, 0.25, 1.25, 0.6, 3.0, True)]
        points = [*(randomised + usual if is_small(problem) else usual + randomised), *restrained]
        return [
            {
                "num_leaves": min(leaves, _most_leaves(problem)),
                "min_child_samples": max(2, round(leaf * leaf_rows(problem))),
                "colsample_bytree": column_share(problem, columns),
                "subsample": subsample,
                "reg_lambda": penalty,
                "extra_trees": extra_trees,
            }
            for leaves, leaf, columns, subsample, penalty, extra_trees in points
        ]

    def train(self, training: Training) -> RoundsPath:
        return train_lightgbm(training)


def _most_leaves(problem: Problem) -> int:
    return max(8, min(255, problem.rows // 20))
