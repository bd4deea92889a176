"""What a metric declares about itself. Intervals, tests and thresholds read this and know no metric by name."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from mlrun.core.registry import Registry
from mlrun.core.rows import Array
from mlrun.core.task import TaskName

Reads = Literal["ranking", "probability", "decision", "value", "clusters"]


class Undefined(Exception):
    """The metric has no value on these rows. The message says why, as a clause."""


@dataclass(frozen=True, eq=False)
class Influence:
    """How much each row moves a score. The sum of squares estimates its variance over independent rows."""

    rows: Array
    # How many independent trials the score rests on: one more mistake would cost about its range over this.
    trials: float
    # How far noise alone is expected to lift the score.
    bias: float = 0.0
    # For a score such as R²: how much each row moves the explained variance, as a share of the target's variance.
    explained: Array | None = None


@dataclass(frozen=True)
class Option:
    default: int | float
    # Exclusive bounds.
    above: float = 0.0
    below: float = math.inf


@dataclass(frozen=True)
class Metric:
    """Its functions take `Predictions` and the options by keyword, and may raise `Undefined`."""

    name: str
    summary: str
    tasks: tuple[TaskName, ...]
    reads: Reads
    higher_is_better: bool
    function: Callable[..., float]
    options: Mapping[str, Option] = field(default_factory=dict)
    # The least and the most that it can be.
    bounds: tuple[float, float] = (0.0, math.inf)
    # Without it, intervals come from a jackknife, which scores the rows some thirty times.
    influence: Callable[..., Influence] | None = None
    # The same score from a `Tally` of decisions, or from a stack of them: every threshold in one call.
    of_tally: Callable[..., Array] | None = None
    # The score is the square root of a mean, and takes that mean's interval.
    is_root: bool = False
    # An area under one ROC curve, for which DeLong's interval and test hold.
    is_auc: bool = False
    # Takes `fp` and `fn` from the config's `costs`.
    needs_costs: bool = False


_SPELLINGS = {
    "roc": ("auc", "auroc", "roc_auc", "roc_auc_ovr"),
    "pr": ("ap", "auprc", "pr_auc", "average_precision"),
    "accuracy": ("f1_micro", "precision_micro", "recall_micro"),
    "recall": ("sensitivity",),
    "mcc": ("matthews_corrcoef",),
    "log_loss": ("logloss", "cross_entropy"),
    "brier": ("brier_score", "brier_score_loss"),
    "mse": ("mean_squared_error",),
    "rmse": ("root_mean_squared_error",),
    "mae": ("mean_absolute_error",),
    "mape": ("mean_absolute_percentage_error",),
    "rmsle": ("root_mean_squared_log_error",),
    "pinball": ("mean_pinball_loss", "pinball_loss"),
    "poisson_deviance": ("mean_poisson_deviance",),
    **dict.fromkeys(("balanced_accuracy", "precision", "f1", "r2", "silhouette"), ()),
    **dict.fromkeys(("calinski_harabasz", "davies_bouldin", "adjusted_rand"), ()),
}

# scikit-learn's scorers put neg_ before a loss, and its functions end in _score. The sign stays natural either way.
_ALIASES = {
    form.format(spelling): name
    for name, spellings in _SPELLINGS.items()
    for spelling in (name, *spellings)
    for form in ("{}", "neg_{}", "{}_score")
    if form.format(spelling) != name
}

METRICS: Registry[Metric] = Registry("metric", "mlrun.metrics.catalogue", _ALIASES)
