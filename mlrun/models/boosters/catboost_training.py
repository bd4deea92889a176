"""Trains CatBoost on a shared pool, and reads its trees."""

import math
import time
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mlrun.core.rows import Array, Rows
from mlrun.core.stored import stored
from mlrun.models.boosters.binning import binned, picked
from mlrun.models.boosters.booster import Training
from mlrun.models.boosters.losses import UserLoss, is_user_loss, weights_by_class
from mlrun.models.boosters.trees import RoundsPath, Trees
from mlrun.models.declaration import FitContext, OutOfTime, Params
from mlrun.models.early_stopping import Patience

_BINNING = (
    *("border_count", "feature_border_type", "per_float_feature_quantization", "nan_mode", "random_seed"),
    *("sparse_features_conflict_fraction", "dev_efb_max_buckets"),
)
# Scouting on a GPU: the first fit's rounds times learning rate, and how many times longer each next fit is.
_FIRST_DISTANCE = 20
_LEAST_GROWTH, _MOST_GROWTH = 1.3, 3.0


@stored("catboost")
class CatBoostTrees(Trees):
    def _dump(self) -> bytes:
        # The public way to these bytes leads through a file.
        return self._trimmed()._serialize_model()

    def _load(self) -> Any:
        import catboost

        return catboost.CatBoost().load_model(blob=self.model)

    def _trimmed(self) -> Any:
        if self.rounds == self.native.tree_count_:
            return self.native
        shorter = self.native.copy()
        shorter.shrink(self.rounds)
        return shorter

    def _inputs(self, rows: Rows, threads: int) -> Any:
        return _pool(rows, threads)

    def _add_rounds(self, inputs: Any, margins: Array | None, start: int, stop: int, threads: int) -> Array:
        added = self.native.predict(inputs, "RawFormulaVal", start, stop, thread_count=threads)
        return added if margins is None else margins + added

    def importances(self) -> Array:
        return self._trimmed().get_feature_importance(type="PredictionValuesChange", thread_count=1)

    def shap_values(self, rows: Rows, threads: int = 1) -> Array:
        shares = self._trimmed().get_feature_importance(_pool(rows, threads), "ShapValues", thread_count=threads)
        return shares.reshape(len(rows), -1, len(rows.features) + 1)


def train_catboost(training: Training) -> RoundsPath:
    rows, context = training.rows, training.context
    params = _native_params(training)
    # Binning beforehand changes how CatBoost shuffles the rows, which it does for categories and ordered boosting.
    is_plain = context.device == "cpu" and params.get("boosting_type") != "Ordered" and not _categories(rows)
    binning = picked(params, _BINNING) if is_plain else {}

    def training_pool() -> Any:
        pool = _pool(_with_a_split(rows), context.threads, labelled=True)
        if not is_plain:
            return pool
        pool.quantize(**binning)
        # A binned pool still holds the float copy of the table that it was made from. A slice of it does not.
        return pool.slice(np.arange(pool.num_row()))

    data = binned(context, "catboost", {**binning, "is_plain": is_plain}, training_pool)
    valid_pool = None
    if training.scouting:
        valid = training.scouting[0]
        valid_pool = data.valid(valid, None, lambda: _pool(valid, context.threads, labelled=True))
    context.check_deadline()
    fit = _fit_on_gpu if context.device == "cuda" else _fit_on_cpu
    model = fit(training, params, data.train, valid_pool)
    rounds = model.tree_count_
    return RoundsPath(CatBoostTrees.live(model, rounds, training.link), range(1, rounds + 1))


def _fit(params: Params, pool: Any, valid_pool: Any, callbacks: list[Any] | None = None) -> Any:
    import catboost

    return catboost.CatBoost(params).fit(pool, eval_set=valid_pool, use_best_model=False, callbacks=callbacks)


def _fit_on_cpu(training: Training, params: Params, pool: Any, valid_pool: Any) -> Any:
    context = training.context
    watch = _Watch(context, None, training.rounds)
    if training.scouting:
        watch = _Watch(context, training.scouting[1], max(1, round(0.5 / params["learning_rate"])))
    is_watched = training.scouting or not math.isinf(context.deadline)
    model = _fit({**params, "metric_period": watch.period}, pool, valid_pool, [watch] if is_watched else None)
    if watch.timed_out:
        raise OutOfTime
    return model


def _fit_on_gpu(training: Training, params: Params, pool: Any, valid_pool: Any) -> Any:
    """On a GPU CatBoost takes no callback and continues no model, so it scouts by ever longer fits from the start."""
    if not training.scouting:
        return _fit({**params, "metric_period": training.rounds}, pool, None)
    context, patience = training.context, training.scouting[1]
    recorded, rounds = 0, min(training.rounds, math.ceil(_FIRST_DISTANCE / params["learning_rate"]))
    while True:
        started = time.time()
        model = _fit({**params, "iterations": rounds, "metric_period": 1}, pool, valid_pool)
        finished = time.time()
        losses = next(iter(model.get_evals_result()["validation"].values()))
        # These rounds are paid for, so all of them count, and the last decides whether to go on.
        stops = [patience.record(done + 1, losses[done]) for done in range(recorded, rounds)]
        growth = min(_MOST_GROWTH, (context.settle_by - finished) / (finished - started))
        if stops[-1] or growth < _LEAST_GROWTH:
            return model
        context.check_deadline()
        recorded, rounds = rounds, min(training.rounds, math.ceil(growth * rounds))


def _native_params(training: Training) -> Params:
    task = training.context.task
    params = {
        **training.params,
        "iterations": training.rounds,
        "loss_function": training.loss,
        "thread_count": training.context.threads,
        "task_type": "GPU" if training.context.device == "cuda" else "CPU",
        "logging_level": "Silent",
        "allow_writing_files": False,
        "allow_const_label": True,
    }
    if "class_weights" in params:
        params["class_weights"] = weights_by_class(params["class_weights"], task).tolist()
    if is_user_loss(training.loss):
        params["loss_function"] = params["eval_metric"] = _UserObjective(training.loss)
    return params


@dataclass
class _Watch:
    """CatBoost hands a callback the whole history of losses every round, so it records one only every `period`."""

    context: FitContext
    patience: Patience | None
    period: int
    timed_out: bool = False

    def after_iteration(self, info: Any) -> bool:
        try:
            self.context.check_deadline()
        except OutOfTime:
            # CatBoost would turn the exception into one of its own.
            self.timed_out = True
        if self.patience and (info.iteration - 1) % self.period == 0:
            losses = next(iter(info.metrics["validation"].values()))
            if self.patience.record(info.iteration, losses[-1]):
                return False
        return not self.timed_out


@dataclass
class _UserObjective:
    """A user's loss under the method names that CatBoost calls on an objective and on a metric."""

    name: str
    # By target, which is all that tells the training rows from the validation rows here.
    followed: dict[bytes, UserLoss] = field(default_factory=dict)

    def _loss(self, target: Any, weight: Any) -> UserLoss:
        return UserLoss(self.name, np.array(target), None if weight is None else np.array(weight))

    def calc_ders_range(self, margins: Any, target: Any, weight: Any) -> list[tuple[float, float]]:
        """CatBoost maximises, so both derivatives change sign."""
        gradient, hessian = self._loss(target, weight)(np.array(margins))
        return list(zip((-gradient).tolist(), (-hessian).tolist(), strict=True))

    def evaluate(self, margins: Any, target: Any, weight: Any) -> tuple[float, float]:
        loss = self._loss(target, weight)
        return self.followed.setdefault(loss.target.tobytes(), loss).level(np.array(margins[0])), 1.0

    def get_final_error(self, error: float, weight: float) -> float:
        return error

    def is_max_optimal(self) -> bool:
        return False


def _categories(rows: Rows) -> list[int]:
    """In a sparse matrix CatBoost can take their codes only as numbers."""
    is_dense = isinstance(rows.values, np.ndarray)
    return [position for position, feature in enumerate(rows.features) if is_dense and feature.type == "categorical"]


def _pool(rows: Rows, threads: int, labelled: bool = False) -> Any:
    import catboost
    import pandas as pd

    values = rows.values
    if isinstance(values, np.ndarray):
        values = values.astype(np.float32, order="F")
    if categories := _categories(rows):
        columns: dict[int, Any] = dict(enumerate(values.T))
        for position in categories:
            unseen = len(rows.features[position].levels)
            codes = np.nan_to_num(columns[position], nan=unseen).astype(np.int32)
            columns[position] = pd.Categorical.from_codes(codes, range(unseen + 2))
        values = pd.DataFrame(columns, copy=False)
    labels = {"label": rows.y, "weight": rows.weight} if labelled else {}
    return catboost.Pool(values, cat_features=categories, thread_count=threads, **labels)


def _with_a_split(rows: Rows) -> Rows:
    """CatBoost refuses rows whose features are all constant. They get a row of no weight that is unlike any other."""
    if not isinstance(rows.values, np.ndarray):
        return rows
    if any(not np.array_equal(row, rows.values[0], equal_nan=True) for row in rows.values):
        return rows
    padded = rows.take(np.append(np.arange(len(rows)), 0))
    first = rows.features[0]
    padded.values[-1, 0] = len(first.levels) + 1 if first.type == "categorical" else 1e30
    return replace(padded, weight=np.append(np.ones(len(rows)) if rows.weight is None else rows.weight, 0.0))
