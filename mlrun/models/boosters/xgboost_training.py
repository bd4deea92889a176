"""Trains XGBoost round by round on shared binned data, and reads its trees."""

from typing import Any

import numpy as np

from mlrun.core.rows import Array, Matrix, Rows
from mlrun.core.stored import stored
from mlrun.models.boosters.binning import binned, picked
from mlrun.models.boosters.booster import Training
from mlrun.models.boosters.losses import UserLoss, is_user_loss, row_weights
from mlrun.models.boosters.trees import RoundsPath, Trees
from mlrun.models.declaration import Params

_LARGEST = float(np.finfo(np.float32).max)
_LOSS_OF_LINK = {"binary": "binary:logistic", "softmax": "multi:softprob", "identity": "reg:squarederror"}


@stored("xgboost")
class XGBoostTrees(Trees):
    def _dump(self) -> bytes:
        return bytes(self._trimmed().save_raw("ubj"))

    def _load(self) -> Any:
        import xgboost

        return xgboost.Booster({"device": "cpu", "nthread": 1, "verbosity": 0}, model_file=bytearray(self.model))

    def _trimmed(self) -> Any:
        return self.native if self.rounds == self.native.num_boosted_rounds() else self.native[: self.rounds]

    def _add_rounds(self, inputs: Any, margins: Array | None, start: int, stop: int, threads: int) -> Array:
        self.native.set_param("nthread", threads)
        return self.native.inplace_predict(
            inputs, iteration_range=(start, stop), predict_type="margin", base_margin=margins
        )

    def importances(self) -> Array:
        with self.lock:
            gains = self._trimmed().get_score(importance_type="total_gain")
        return np.array([gains.get(f"f{position}", 0.0) for position in range(self.native.num_features())])

    def shap_values(self, rows: Rows, threads: int = 1) -> Array:
        import xgboost

        data = xgboost.DMatrix(_within_float32(rows.values), nthread=threads, **_column_types(rows))
        with self.lock:
            self.native.set_param("nthread", threads)
            shares = self.native.predict(data, pred_contribs=True, iteration_range=(0, self.rounds), strict_shape=True)
        return shares.astype(np.float64)


def train_xgboost(training: Training) -> RoundsPath:
    import xgboost

    rows, context = training.rows, training.context
    params = _native_params(training)
    takes_bins = params.get("tree_method", "hist") in ("auto", "hist")
    binning = picked(params, ["max_bin"])

    def matrix(part: Rows, weight: Array | None, reference: Any = None) -> Any:
        values = _within_float32(part.values)
        shared = {"weight": weight, "nthread": context.threads, **_column_types(part)}
        if not takes_bins:
            return xgboost.DMatrix(values, part.y, **shared)
        return xgboost.QuantileDMatrix(values, part.y, ref=reference, **binning, **shared)

    data = binned(context, "xgboost", binning | picked(params, ["tree_method"]), lambda: matrix(rows, rows.weight))
    matrices = [data.train]
    user_loss = UserLoss(training.loss, rows.y, rows.weight) if is_user_loss(training.loss) else None
    if training.scouting:
        valid, patience = training.scouting
        # XGBoost's own validation loss leaves scale_pos_weight out.
        by_class = np.array([1.0, params.get("scale_pos_weight", 1.0)]) if training.link == "binary" else None
        valid_weight = row_weights(valid, by_class)
        matrices.append(data.valid(valid, by_class, lambda: matrix(valid, valid_weight, data.train)))
        valid_user_loss = UserLoss(training.loss, valid.y, valid_weight)
    booster = xgboost.Booster(params, matrices)

    def valid_loss() -> float:
        if user_loss:
            return valid_user_loss.level(booster.predict(matrices[1], output_margin=True))
        return float(booster.eval(matrices[1]).rpartition(":")[2])

    for rounds in range(1, training.rounds + 1):
        context.check_deadline()
        booster.update(data.train, rounds - 1, user_loss)
        if training.scouting and patience.is_due(rounds) and patience.record(rounds, valid_loss()):
            break
    booster.set_param("device", "cpu")
    return RoundsPath(XGBoostTrees.live(booster, rounds, training.link), range(1, rounds + 1))


def _native_params(training: Training) -> Params:
    task = training.context.task
    # multi:softmax trains the same trees, but has no probabilities to give.
    by_link = is_user_loss(training.loss) or training.loss == "multi:softmax"
    params = {
        **training.params,
        "objective": _LOSS_OF_LINK[training.link] if by_link else training.loss,
        "nthread": training.context.threads,
        "device": training.context.device,
        "verbosity": 0,
    }
    if task.kind == "multiclass":
        params["num_class"] = len(task.classes)
    if "monotone_constraints" in params:
        params["monotone_constraints"] = tuple(params["monotone_constraints"])
    if "interaction_constraints" in params:
        # As a list it would be taken for column names.
        params["interaction_constraints"] = str(params["interaction_constraints"])
    return params


def _column_types(rows: Rows) -> Params:
    types = ["c" if feature.type == "categorical" else "q" for feature in rows.features]
    return {"feature_types": types, "enable_categorical": True} if "c" in types else {}


def _within_float32(values: Matrix) -> Matrix:
    """XGBoost refuses a number that float32 cannot hold. To a tree it is just the largest or the smallest."""
    if not isinstance(values, np.ndarray):
        return values
    too_large = np.fmax.reduce(values, axis=None) > _LARGEST or np.fmin.reduce(values, axis=None) < -_LARGEST
    return values.clip(-_LARGEST / 4, _LARGEST / 4) if too_large else values
