"""Feature selection by a statistic of the columns, and what all selection steps share."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from mlrun.core.errors import ConfigError
from mlrun.core.options import SHARE, Option, Options, at_least, between, one_of, whole
from mlrun.core.rows import Array, Rows
from mlrun.core.task import Task
from mlrun.models.scales import standard_scale
from mlrun.pipeline.declaration import STEPS, SUPERVISED, F, PlanContext, Step, StepContext, StepResult, step
from mlrun.pipeline.stages import keep_columns
from mlrun.pipeline.statistics import column_variances, find_binary_columns, sample_rows
from mlrun.pipeline.steps.scale import fit_standardiser

STEPS["select"].add(Step("none", "Keep every column."))

# A number of columns, a share of them, "all", or None to leave it to the step.
Count = int | float | str | None
_DEFAULT_MAX_KEPT = 100
# Nearest-neighbour estimates of mutual information gain little from more rows than these.
_INFORMATION_ROWS = 10_000
# Added to the correlations' diagonal, this makes the VIF of a constant or aliased column huge instead of undefined.
_VIF_RIDGE = 1e-8
_DECILES = np.linspace(0.1, 0.9, 9)


def count_to_keep(k: Count, width: int) -> int:
    """How many of `width` columns the option `k` asks for: at least 1, and by default half of them, up to 100."""
    if k is None:
        return min(math.ceil(width / 2), _DEFAULT_MAX_KEPT)
    if isinstance(k, str):
        return width
    if isinstance(k, int):
        return min(k, width)
    return max(1, round(k * width))


def top_positions(scores: Array, count: int) -> Array:
    """The positions of the `count` highest scores, at least one, ascending. NaN is lowest."""
    order = np.argsort(np.where(np.isnan(scores), -np.inf, scores), kind="stable")
    return np.sort(order[-max(count, 1) :])


def selection_step(
    name: str, summary: str, without_k: str = "", options: dict[str, Option] | None = None, **declared: Any
) -> Callable[[F], F]:
    """Declare a `select` step, which gets the option `k`.

    A step that decides by itself how many columns to keep says in `without_k` what it keeps when `k` is not set.
    """
    default = without_k or f"half, up to {_DEFAULT_MAX_KEPT}"
    k = Option(
        None,
        f"How many columns to keep, or what share. By default {default}.",
        whole(1) | SHARE | one_of("all"),
        ("n_features", "n_features_to_select", "max_features"),
    )

    def max_kept(arguments: Options, width: int) -> int:
        if without_k and arguments["k"] is None:
            return width
        return count_to_keep(arguments["k"], width)

    return step(
        "select",
        name,
        summary,
        options={"k": k, **(options or {})},
        width=max_kept,
        needs_complete=True,
        needs_numeric=True,
        **declared,
    )


def limit_columns(max_columns: int) -> Callable[[Options, PlanContext], Options]:
    """A `plan` that refuses a wider table, for a step whose work grows faster than the number of columns."""

    def plan(options: Options, context: PlanContext) -> Options:
        if context.width > max_columns:
            raise ConfigError(
                f"This selection takes up to {max_columns:,} columns, and it would get {context.width:,}.",
                hint="Use select: anova or model, or reduce: pca.",
            )
        return options

    return plan


@selection_step(
    "variance",
    "Leave out columns that hardly vary. Under scale: auto they are judged in their own units.",
    "all above the threshold",
    {"threshold": Option(0.0, "Keep columns with a larger variance than this.", at_least(0))},
    reads_units=True,
)
def variance(rows: Rows, context: StepContext, k: Count, threshold: float) -> StepResult:
    """Keep the columns whose variance is above the threshold, and at most the `k` largest."""
    variances = column_variances(rows.values)
    n_above = int((variances > threshold).sum())
    count = min(n_above, count_to_keep(k or "all", len(variances)))
    return keep_columns(rows, context, top_positions(variances, count))


def _correlations(rows: Rows) -> Array:
    """The correlation matrix. A constant column has 0 throughout, also with itself."""
    standard = fit_standardiser(rows.values).apply(rows)
    return standard.T @ standard / len(rows)


def f_scores(rows: Rows, task: Task) -> Array:
    """Each column's F statistic against the target."""
    if not isinstance(rows.values, np.ndarray):
        from sklearn.feature_selection import f_classif, f_regression

        f_test = f_classif if task.is_classification else f_regression
        return f_test(rows.values, rows.y)[0]
    standard = fit_standardiser(rows.values).apply(rows)
    # The share of each column's variance that the target explains.
    if task.is_classification:
        classes, sizes = np.unique_counts(rows.y)
        class_means = np.array([standard[rows.y == label].mean(axis=0) for label in classes])
        explained = sizes @ class_means**2 / len(rows)
        degrees = len(classes) - 1
    else:
        target = standard_scale(replace(rows, weight=None)).apply(rows.y)
        explained = (target @ standard / len(rows)) ** 2
        degrees = 1
    unexplained = np.maximum(1 - explained, np.finfo(np.float64).eps)
    return explained / unexplained * (len(rows) - degrees - 1) / max(degrees, 1)


@selection_step(
    "correlation",
    "Leave out each column that is highly correlated with an earlier one that stays.",
    "all that stay; with k, those of them most related to the target",
    {"threshold": Option(0.9, "The largest absolute correlation allowed.", between(0, 1))},
    plan=limit_columns(5000),
    takes_sparse=False,
)
def correlation(rows: Rows, context: StepContext, k: Count, threshold: float) -> StepResult:
    """Go through the columns in order, and drop those too correlated with one that is kept. Constants go too."""
    correlations = np.abs(_correlations(rows))
    width = len(correlations)
    # The diagonal is 0 for a constant column and 1 for any other.
    is_kept = correlations.diagonal() > 0.5
    for position in range(width):
        if is_kept[position]:
            is_kept[position + 1 :] &= correlations[position, position + 1 :] <= threshold
    count = min(int(is_kept.sum()), count_to_keep(k or "all", width))
    if count < is_kept.sum() and context.task.is_supervised:
        scores = np.nan_to_num(f_scores(rows, context.task))
    else:
        # Without a target to rank by, the earlier columns win.
        scores = -np.arange(width)
    return keep_columns(rows, context, top_positions(np.where(is_kept, scores, np.nan), count))


@selection_step(
    "vif",
    "Leave out the column with the highest variance inflation factor, until none is above the threshold.",
    "all that stay",
    {"threshold": Option(10.0, "The largest factor allowed.", at_least(1))},
    plan=limit_columns(1000),
    takes_sparse=False,
)
def vif(rows: Rows, context: StepContext, k: Count, threshold: float) -> StepResult:
    """Drop columns one at a time by their VIF, which is the diagonal of the correlation matrix's inverse."""
    correlations = _correlations(rows)
    width = len(correlations)
    max_kept = count_to_keep(k or "all", width)
    precision = np.linalg.inv(correlations + _VIF_RIDGE * np.eye(width))
    is_kept = np.ones(width, dtype=bool)
    while is_kept.sum() > 1:
        (worst,) = top_positions(np.where(is_kept, precision.diagonal(), np.nan), 1)
        if precision[worst, worst] <= threshold and is_kept.sum() <= max_kept:
            break
        is_kept[worst] = False
        # This update gives the inverse without that column, with no new inversion.
        precision -= np.outer(precision[worst], precision[worst] / precision[worst, worst])
    return keep_columns(rows, context, np.flatnonzero(is_kept))


def _keep_best(rows: Rows, context: StepContext, scores: Array, k: Count) -> StepResult:
    return keep_columns(rows, context, top_positions(scores, count_to_keep(k, len(scores))))


@selection_step("anova", "The columns with the highest F statistic against the target.", tasks=SUPERVISED)
def anova(rows: Rows, context: StepContext, k: Count) -> StepResult:
    """Keep the `k` best columns by the F test."""
    return _keep_best(rows, context, context.shared("anova", lambda: f_scores(rows, context.task)), k)


@selection_step(
    "chi2",
    "The columns with the highest chi-squared statistic against the classes. For counts and flags.",
    tasks=("classification",),
    needs_non_negative=True,
)
def chi2(rows: Rows, context: StepContext, k: Count) -> StepResult:
    """Keep the `k` best columns by the chi-squared test."""
    from sklearn import feature_selection

    scores, _ = context.shared("chi2", lambda: feature_selection.chi2(rows.values, rows.y))
    return _keep_best(rows, context, scores, k)


def _sparse_information(rows: Rows, task: Task) -> Array:
    """The mutual information of each column, cut in two at its mean. For a term, that is whether it occurs."""
    from scipy.special import entr

    values = rows.values
    classes = rows.y if task.is_classification else np.digitize(rows.y, np.quantile(rows.y, _DECILES))
    means = np.asarray(values.mean(axis=0)).ravel()[values.indices]
    # Marking the side of the mean that 0 is not on keeps the matrix sparse.
    is_beyond = values.copy()
    is_beyond.data = np.where(means >= 0, values.data > means, values.data < means).astype(np.float64)
    membership = (classes[:, np.newaxis] == np.unique(classes)) / len(classes)
    class_shares = membership.sum(axis=0)
    beyond_shares = is_beyond.T @ membership
    # The joint shares have the axes (side of the cut, column, class).
    joint = np.stack([beyond_shares, np.maximum(class_shares - beyond_shares, 0)])
    side_entropy = entr(joint.sum(axis=2)).sum(axis=0)
    class_entropy = entr(class_shares).sum()
    joint_entropy = entr(joint).sum(axis=(0, 2))
    return side_entropy + class_entropy - joint_entropy


def _dense_information(rows: Rows, context: StepContext, n_neighbors: int) -> Array:
    """The mutual information of each column, by scikit-learn's nearest-neighbour estimate."""
    from sklearn.feature_selection import mutual_info_classif, mutual_info_regression

    sample = sample_rows(rows, _INFORMATION_ROWS, context.seed)
    is_binary = find_binary_columns(sample.values)
    # The library adds noise in proportion to a column's mean, which would drown one that lies far from 0.
    values = np.where(is_binary, sample.values, fit_standardiser(sample.values).apply(sample))
    has_classes = context.task.is_classification
    target = sample.y if has_classes else standard_scale(sample).apply(sample.y)
    estimate = mutual_info_classif if has_classes else mutual_info_regression
    n_neighbors = min(n_neighbors, len(sample) - 1)
    return estimate(values, target, discrete_features=is_binary, n_neighbors=n_neighbors, random_state=context.seed)


@selection_step(
    "mutual_info",
    "The columns that share the most information with the target, in any shape.",
    options={"n_neighbors": Option(3, "Neighbours in the estimate for continuous columns.", whole(1))},
    tasks=SUPERVISED,
)
def mutual_info(rows: Rows, context: StepContext, k: Count, n_neighbors: int) -> StepResult:
    """Keep the `k` best columns by their mutual information with the target."""
    if isinstance(rows.values, np.ndarray):
        scores = context.shared(("mutual_info", n_neighbors), lambda: _dense_information(rows, context, n_neighbors))
    else:
        scores = context.shared("mutual_info", lambda: _sparse_information(rows, context.task))
    return _keep_best(rows, context, scores, k)
