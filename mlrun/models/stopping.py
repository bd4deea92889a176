"""Early stopping for scikit-learn models: on the experiment's own kind of holdout, never the library's blind one."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from mlrun.core.rows import Array, Rows
from mlrun.models.declaration import FitContext, Fitted, Setting
from mlrun.models.early_stopping import EarlyStopping, read_early_stopping
from mlrun.models.scikit import weight_argument

STOPPING_PARAMS = ("early_stopping", "validation_fraction", "n_iter_no_change")
EPOCH_STOPPING_OPTION = {
    "early_stopping": "true, or {share: 0.2, patience: 10}: keep the epoch that is best on a holdout of the training "
    "rows, split by group and time like the folds."
}


def with_stopping_option(setting: Setting, asked_in_params: bool) -> Setting:
    """The setting, with early stopping that was asked for in the library's own words as `options.early_stopping`."""
    if not asked_in_params or "early_stopping" in setting.options:
        return setting
    params = setting.params
    option = {"share": params.get("validation_fraction", 0.1), "patience": params.get("n_iter_no_change", 10)}
    return replace(setting, options={**setting.options, "early_stopping": option})


def epoch_stopping(setting: Setting) -> EarlyStopping | None:
    return read_early_stopping(with_stopping_option(setting, setting.params.get("early_stopping") is True))


def _loss(output: Array, rows: Rows) -> float:
    if output.ndim == 1:
        return float(np.average((output - rows.y) ** 2, weights=rows.weight))
    return float(np.average(-np.log(np.maximum(output[np.arange(len(rows)), rows.y], 1e-15)), weights=rows.weight))


def best_epoch(
    estimator: Any, snapshots: Callable[[], Iterable[Fitted]], rows: Rows, stopping: EarlyStopping, context: FitContext
) -> Fitted:
    """Train an epoch at a time. `snapshots` gives the models on offer after each, of which the best one is kept."""
    if rows.weight is not None:
        # A batch or a holdout that weighs nothing has no mean loss.
        rows = rows.take(np.flatnonzero(rows.weight))
    fold = context.splitter.holdout(rows, stopping.share)
    train, valid = rows.take(fold.train), rows.take(fold.valid)
    arguments = weight_argument(train)
    if context.task.is_classification:
        arguments["classes"] = np.arange(len(context.task.classes))
    # From a plain seed, every epoch would shuffle the rows in the same way.
    estimator.set_params(random_state=np.random.RandomState(estimator.random_state))
    best: Fitted | None = None
    best_loss = progress_loss = np.inf
    progress_epoch = 0
    # Near a loss of zero, smaller gains never end. A squared error is in the target's units, so this follows them.
    least_gain = 1e-5 * (1.0 if context.task.is_classification else float(np.var(rows.y)))
    for epoch in range(estimator.max_iter):
        context.check_deadline()
        estimator.partial_fit(train.values, train.y, **arguments)
        for model in snapshots():
            loss = _loss(model.predict(valid), valid)
            if best is None or loss < best_loss:
                best, best_loss = model, loss
        if best_loss < progress_loss * (1 - 2e-3) - least_gain:
            progress_loss, progress_epoch = best_loss, epoch
        if epoch - progress_epoch >= (stopping.patience or estimator.n_iter_no_change):
            break
    assert best is not None
    return best
