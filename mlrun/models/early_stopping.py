"""When boosting has gone on long enough, and the option that lets each fit decide that for itself."""

import math
import time
from dataclasses import dataclass, replace
from typing import Any

from mlrun.core.errors import ConfigError
from mlrun.core.rows import Rows
from mlrun.models.declaration import FitContext, Model, Setting
from mlrun.models.fitting import scout_model

EARLY_STOPPING_OPTION = {
    "early_stopping": "true, or {share: 0.2, patience: 50}: each fit picks its rounds on a holdout of its training "
    "rows, split by group and time like the folds, then trains on all of them. A given round count is the most."
}

# A classifier's loss is near zero once it is under this share of its first value, and the mean loss times the number
# of training rows is under this total. On a fifth of the rows, that total leaves room for about three errors.
_NEAR_ZERO_SHARE = 0.01
_NEAR_ZERO_TOTAL = 10.0


@dataclass(frozen=True)
class EarlyStopping:
    share: float = 0.2
    # Rounds without progress before stopping. By default it grows with the best round.
    patience: int | None = None


def read_early_stopping(setting: Setting) -> EarlyStopping | None:
    """The checked option, or None where it is off."""
    written: Any = setting.options.get("early_stopping")
    if written is None or isinstance(written, bool):
        return EarlyStopping() if written else None
    if isinstance(written, dict) and written.keys() <= {"share", "patience"}:
        stopping = EarlyStopping(**written)
        patience_is_valid = stopping.patience is None or (isinstance(stopping.patience, int) and stopping.patience > 0)
        if isinstance(stopping.share, float) and 0 < stopping.share < 1 and patience_is_valid:
            return stopping
    raise ConfigError(
        f"Cannot use {written!r}.",
        hint="Write true, or a share between 0 and 1 and a number of rounds, as in {share: 0.2, patience: 50}.",
        key="options.early_stopping",
    )


def holdout_rounds(model: Model, rows: Rows, setting: Setting, context: FitContext) -> int:
    """The round count that is best on a holdout of `rows`, found with the model's `scout`."""
    share = (read_early_stopping(setting) or EarlyStopping()).share
    key = ("early_stopping", share)
    if key not in context.cache:
        fold = context.splitter.holdout(rows, share)
        context.cache[key] = rows.take(fold.train), rows.take(fold.valid), {}
    train, valid, cache = context.cache[key]
    return scout_model(model, train, valid, setting, replace(context, cache=cache)).best_round


class Patience:
    """Follows a validation loss. Call `record` whenever `is_due`, and stop once it returns True or at `most_rounds`."""

    def __init__(
        self,
        setting: Setting,
        rounds_parameter: str,
        learning_rate: float,
        rows: int,
        settle_by: float = math.inf,
        *,
        is_classification: bool = False,
    ) -> None:
        stopping = read_early_stopping(setting)
        given_rounds = setting.params.get(rounds_parameter)
        # The cap on rounds times rate. Tiny tables have little to learn, and on large ones each round is dear.
        distance = min(500.0, max(40.0, rows / 2), max(150.0, 2e7 / rows))
        self.most_rounds: int = given_rounds if isinstance(given_rounds, int) else math.ceil(distance / learning_rate)
        self.best_round = 1
        self._fixed_wait = stopping.patience if stopping else None
        self._least_wait = max(10, math.ceil(1.5 / learning_rate))
        self._first_loss = self._best_loss = self._progress_loss = math.inf
        self._progress_round = 0
        self._rows = rows
        self._settle_by = settle_by
        self._is_classification = is_classification
        self._next_due = 1

    def is_due(self, rounds: int) -> bool:
        """The loss moves ever more slowly, so it is looked at ever less often."""
        return rounds >= min(self._next_due, self.most_rounds)

    def record(self, rounds: int, loss: float) -> bool:
        """Take the loss after `rounds` rounds, and say whether to stop."""
        self._next_due = rounds + 1 + rounds // 30
        if math.isinf(self._first_loss):
            self._first_loss = loss
        if loss < self._best_loss:
            self._best_loss, self.best_round = loss, rounds
            # Gains that are tiny, or worth less than a row, do not renew the wait: on classes that can be told apart
            # perfectly they never end. Some losses have an arbitrary offset, hence the gain so far as the scale.
            gain = self._first_loss - loss
            if loss < self._progress_loss - 3e-4 * min(abs(loss), gain) - 0.3 * gain / self._rows:
                self._progress_loss, self._progress_round = loss, rounds
        if self._is_near_zero(loss) and not self._fixed_wait:
            return True
        wait = self._fixed_wait or max(self._least_wait, 0.3 * self._progress_round)
        return rounds >= min(self._progress_round + wait, self.most_rounds) or time.time() > self._settle_by

    def _is_near_zero(self, loss: float) -> bool:
        """On separable classes the log loss falls for ever, by a steady share, without changing a decision.

        An error in the target's units needs no such rule: it levels off, or its gains soon fall below a row's worth.
        """
        floor = min(_NEAR_ZERO_SHARE * self._first_loss, _NEAR_ZERO_TOTAL / self._rows)
        return self._is_classification and 0 <= loss < floor
