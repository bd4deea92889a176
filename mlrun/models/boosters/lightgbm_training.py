"""Trains LightGBM round by round on shared binned data, and reads its trees."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache, cached_property
from typing import Any

import numpy as np

from mlrun.core.rows import Array, Rows
from mlrun.core.stored import stored
from mlrun.models.boosters.binning import binned, picked
from mlrun.models.boosters.booster import Training
from mlrun.models.boosters.leaf_masks import LeafMasks, read_leaf_masks
from mlrun.models.boosters.losses import UserLoss, is_user_loss, row_weights, weights_by_class
from mlrun.models.boosters.trees import RoundsPath, Trees
from mlrun.models.declaration import Params

_BINNING = (
    *("max_bin", "max_bin_by_feature", "min_data_in_bin", "subsample_for_bin", "random_state", "data_random_seed"),
    *("use_missing", "zero_as_missing", "enable_bundle", "is_enable_sparse", "feature_pre_filter", "linear_tree"),
    "device_type",
)


@cache
def _openmp() -> Any:
    import lightgbm  # noqa: F401  Its OpenMP runtime must be loaded before it can be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="openmp")


def _threads(count: int) -> AbstractContextManager[Any]:
    """OpenMP's limit, which each calling thread has for itself.

    LightGBM's own `num_threads` is one number for the whole process: fits side by side that differ in it crash.
    """
    return _openmp().limit(limits=count)


@stored("lightgbm")
class LightGBMTrees(Trees):
    def _dump(self) -> bytes:
        with _threads(1):
            return self.native.model_to_string(num_iteration=self.rounds).encode()

    def _load(self) -> Any:
        import lightgbm

        with _threads(1):
            return lightgbm.Booster(model_str=self.model.decode())

    @cached_property
    def _masks(self) -> LeafMasks | None:
        return read_leaf_masks(self.model.decode())

    def _add_rounds(self, inputs: Any, margins: Array | None, start: int, stop: int, threads: int) -> Array:
        with _threads(threads):
            added = self.native.predict(inputs, start, stop - start, raw_score=True, verbosity=-1)
        return added if margins is None else margins + added

    def importances(self) -> Array:
        return self.native.feature_importance("gain", iteration=self.rounds)

    def shap_values(self, rows: Rows, threads: int = 1) -> Array | None:
        if self.native.params.get("linear_tree"):
            return None
        values = rows.values if isinstance(rows.values, np.ndarray) else rows.values.toarray()
        with self.lock, _threads(threads):
            shares = self.native.predict(values, 0, self.rounds, pred_contrib=True, verbosity=-1)
        return self.scale * shares.reshape(len(rows), -1, len(rows.features) + 1)


def train_lightgbm(training: Training) -> RoundsPath:
    # These two draw their random numbers thread by thread.
    depends_on_threads = uses_goss(training.params) or training.params.get("use_quantized_grad")
    with _threads(1 if depends_on_threads else training.context.threads):
        return _train(training)


def _train(training: Training) -> RoundsPath:
    import lightgbm

    rows, context = training.rows, training.context
    params = _native_params(training)
    by_class = _class_weights(params.pop("class_weight", None), training)
    weight = row_weights(rows, by_class)
    binning = picked(params, _BINNING)
    if params.get("feature_pre_filter", True):
        binning |= picked(params, ["min_child_samples"])

    def dataset(part: Rows, part_weight: Array | None, reference: Any = None) -> Any:
        categories = [position for position, feature in enumerate(part.features) if feature.type == "categorical"]
        quiet = binning | picked(params, ["verbosity"])
        return lightgbm.Dataset(
            part.values, part.y, reference, part_weight, categorical_feature=categories, params=quiet
        ).construct()

    data = binned(context, "lightgbm", {**binning, "by_class": by_class}, lambda: dataset(rows, weight))
    booster = lightgbm.Booster(params, data.train)
    user_loss = UserLoss(training.loss, rows.y, weight) if is_user_loss(training.loss) else None
    if training.scouting:
        valid, patience = training.scouting
        valid_by_class = _loss_weights(params, by_class, rows)
        valid_weight = row_weights(valid, valid_by_class)
        booster.add_valid(data.valid(valid, valid_by_class, lambda: dataset(valid, valid_weight, data.train)), "valid")
        valid_loss = _loss_reader(booster, UserLoss(training.loss, valid.y, valid_weight) if user_loss else None)

    held: list[int] = []
    for rounds in range(1, training.rounds + 1):
        context.check_deadline()
        found_no_split = booster.update(fobj=user_loss)
        held.append(booster.current_iteration() if found_no_split or not held else held[-1] + 1)
        if training.scouting and patience.is_due(rounds) and patience.record(rounds, valid_loss()):
            break
    link = "square" if params.get("reg_sqrt") and training.link == "identity" else training.link
    return RoundsPath(LightGBMTrees.live(booster, held[-1], link, _margin_scale(params, held[-1])), held)


def uses_goss(params: Params) -> bool:
    return "goss" in (params.get("boosting_type"), params.get("data_sample_strategy"))


def _native_params(training: Training) -> Params:
    task = training.context.task
    return {
        **training.params,
        "objective": "none" if is_user_loss(training.loss) else training.loss,
        "num_class": len(task.classes) if task.kind == "multiclass" else 1,
        "device_type": training.context.device,
        "verbosity": -1,
        # Together these make the sums, and so the trees, the same on any number of threads.
        "deterministic": True,
        "force_col_wise": True,
    }


def _class_weights(class_weight: Any, training: Training) -> Array | None:
    if class_weight == "balanced":
        counts = np.bincount(training.rows.y)
        return counts.sum() / (len(counts) * counts)
    return None if class_weight is None else weights_by_class(class_weight, training.context.task)


def _loss_weights(params: Params, by_class: Array | None, rows: Rows) -> Array | None:
    """The weights of the classes in the training loss. LightGBM's own validation loss leaves these two out."""
    if params["objective"] != "binary":
        return by_class
    positive = (len(rows) - rows.y.sum()) / rows.y.sum() if params.get("is_unbalance") else 1.0
    return np.array([1.0, positive * params.get("scale_pos_weight", 1.0)]) * (1.0 if by_class is None else by_class)


def _loss_reader(booster: Any, user_loss: UserLoss | None) -> Callable[[], float]:
    def read() -> float:
        own = user_loss and (lambda margins, _data: ("loss", user_loss.level(margins), False))
        _, _, value, higher_is_better = booster.eval_valid(own)[0][:4]
        return -value if higher_is_better else value

    return read


def _margin_scale(params: Params, rounds: int) -> float:
    has_sigmoid = params["objective"] in ("binary", "multiclassova", "multiclass_ova", "ova", "ovr")
    scale = params.get("sigmoid", 1.0) if has_sigmoid else 1.0
    return scale / rounds if params.get("boosting_type") == "rf" else scale
