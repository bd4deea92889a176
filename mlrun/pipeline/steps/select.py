"""Selection by a statistic of each column, or of the columns among themselves."""

import numpy as np

from mlrun.core.rows import Array, Matrix, Rows
from mlrun.core.task import Task
from mlrun.models.scales import standard_scale
from mlrun.pipeline.declaration import STEPS, SUPERVISED, Learned, Step, StepContext
from mlrun.pipeline.options import Option, at_least, between, whole
from mlrun.pipeline.selection import Count, at_most_columns, count_of, highest, keep, selection_step
from mlrun.pipeline.statistics import are_flags, mean_and_deviation, sampled
from mlrun.pipeline.steps.scale import standardiser

STEPS["select"].add(Step("none", "Keep every column."))

# Nearest-neighbour estimates of mutual information gain little from more rows than these.
_INFORMATION_ROWS = 10_000


def _variances(values: Matrix) -> Array:
    if isinstance(values, np.ndarray):
        return mean_and_deviation(values)[1] ** 2
    from sklearn.utils.sparsefuncs import mean_variance_axis

    return mean_variance_axis(values, axis=0)[1]


@selection_step(
    "variance",
    "Leave out columns that hardly vary. Under scale: auto they are judged in their own units.",
    "all above the threshold",
    {"threshold": Option(0.0, "Keep columns with a larger variance than this.", at_least(0))},
    reads_units=True,
)
def variance(rows: Rows, context: StepContext, k: Count, threshold: float) -> Learned:
    variances = _variances(rows.values)
    count = min(int((variances > threshold).sum()), count_of(k or "all", len(variances)))
    return keep(rows, context, highest(variances, count))


def _correlations(rows: Rows) -> Array:
    """A constant column has 0 throughout, also with itself."""
    standard = standardiser(rows.values).apply(rows)
    return standard.T @ standard / len(rows)


def f_scores(rows: Rows, task: Task) -> Array:
    from sklearn.feature_selection import f_classif, f_regression

    # The library works from raw sums of squares, which lose a column that lies far from 0.
    values = standardiser(rows.values).apply(rows) if isinstance(rows.values, np.ndarray) else rows.values
    return (f_classif if task.is_classification else f_regression)(values, rows.y)[0]


@selection_step(
    "correlation",
    "Leave out each column that is highly correlated with an earlier one that stays.",
    "all that stay; with k, those of them most related to the target",
    {"threshold": Option(0.9, "The largest absolute correlation allowed.", between(0, 1))},
    plan=at_most_columns(5000),
    takes_sparse=False,
)
def correlation(rows: Rows, context: StepContext, k: Count, threshold: float) -> Learned:
    correlations = np.abs(_correlations(rows))
    # The diagonal is 0 for a constant column and 1 for any other.
    stays = correlations.diagonal() > 0.5
    for position in range(len(stays)):
        if stays[position]:
            stays[position + 1 :] &= correlations[position, position + 1 :] <= threshold
    count = min(int(stays.sum()), count_of(k or "all", len(stays)))
    by_target = count < stays.sum() and context.task.is_supervised
    # Without a target to judge by, the earlier columns win.
    merit = np.nan_to_num(f_scores(rows, context.task)) if by_target else -np.arange(len(stays))
    return keep(rows, context, highest(np.where(stays, merit, np.nan), count))


@selection_step(
    "vif",
    "Leave out the column with the highest variance inflation factor, until none is above the threshold.",
    "all that stay",
    {"threshold": Option(10.0, "The largest factor allowed.", at_least(1))},
    plan=at_most_columns(1000),
    takes_sparse=False,
)
def vif(rows: Rows, context: StepContext, k: Count, threshold: float) -> Learned:
    correlations = _correlations(rows)
    most = count_of(k or "all", len(correlations))
    # The ridge makes the factor of a constant or aliased column huge instead of undefined.
    precision = np.linalg.inv(correlations + 1e-8 * np.eye(len(correlations)))
    stays = np.ones(len(correlations), dtype=bool)
    while stays.sum() > 1:
        (worst,) = highest(np.where(stays, precision.diagonal(), np.nan), 1)
        if precision[worst, worst] <= threshold and stays.sum() <= most:
            break
        stays[worst] = False
        # The inverse without that column, with no new inversion.
        precision -= np.outer(precision[worst], precision[worst] / precision[worst, worst])
    return keep(rows, context, np.flatnonzero(stays))


@selection_step("anova", "The columns with the highest F statistic against the target.", tasks=SUPERVISED)
def anova(rows: Rows, context: StepContext, k: Count) -> Learned:
    return keep(rows, context, highest(f_scores(rows, context.task), count_of(k, len(rows.features))))


@selection_step(
    "chi2",
    "The columns with the highest chi-squared statistic against the classes. For counts and flags.",
    tasks=("classification",),
    needs_non_negative=True,
)
def chi2(rows: Rows, context: StepContext, k: Count) -> Learned:
    from sklearn import feature_selection

    scores, _ = feature_selection.chi2(rows.values, rows.y)
    return keep(rows, context, highest(scores, count_of(k, len(scores))))


def _sparse_information(values: Matrix, classes: Array) -> Array:
    """Of each column cut in two at its mean, which for a term is whether it occurs."""
    from scipy.special import entr

    means = np.asarray(values.mean(axis=0)).ravel()[values.indices]
    beyond = values.copy()
    beyond.data = np.where(means >= 0, values.data > means, values.data < means).astype(np.float64)
    # The joint shares of (side of the cut, column, class), then H(side) + H(class) - H(side, class).
    members = (classes[:, np.newaxis] == np.unique(classes)) / len(classes)
    far, shares = beyond.T @ members, members.sum(axis=0)
    joint = np.stack([far, np.maximum(shares - far, 0)])
    return entr(joint.sum(axis=2)).sum(axis=0) + entr(shares).sum() - entr(joint).sum(axis=(0, 2))


@selection_step(
    "mutual_info",
    "The columns that share the most information with the target, in any shape.",
    options={"n_neighbors": Option(3, "Neighbours in the estimate for continuous columns.", whole(1))},
    tasks=SUPERVISED,
)
def mutual_info(rows: Rows, context: StepContext, k: Count, n_neighbors: int) -> Learned:
    from sklearn.feature_selection import mutual_info_classif, mutual_info_regression

    has_classes = context.task.is_classification
    if isinstance(rows.values, np.ndarray):
        sample = sampled(rows, _INFORMATION_ROWS, context.seed)
        flags = are_flags(sample.values)
        # The library adds noise in proportion to a column's mean, which would drown one that lies far from 0.
        scores = (mutual_info_classif if has_classes else mutual_info_regression)(
            np.where(flags, sample.values, standardiser(sample.values).apply(sample)),
            sample.y if has_classes else standard_scale(sample).apply(sample.y),
            discrete_features=flags,
            n_neighbors=min(n_neighbors, len(sample) - 1),
            random_state=context.seed,
        )
    else:
        classes = rows.y if has_classes else np.digitize(rows.y, np.quantile(rows.y, np.linspace(0.1, 0.9, 9)))
        scores = _sparse_information(rows.values, classes)
    return keep(rows, context, highest(scores, count_of(k, len(scores))))
