"""Selection by what a model makes of the columns. Classes are modelled as 0/1 columns, by least squares."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mlrun.core.folds import Fold
from mlrun.core.rows import Array, Rows
from mlrun.models.scales import has_extreme_target, precise_scale
from mlrun.pipeline.declaration import SUPERVISED, Learned, StepContext
from mlrun.pipeline.options import SHARE, Option, at_least, one_of, whole
from mlrun.pipeline.selection import Count, at_most_columns, count_of, highest, keep, selection_step
from mlrun.pipeline.statistics import outcomes, sampled
from mlrun.pipeline.steps.select import f_scores

# These steps fit many models, so they work on a sample of a larger table.
_MOST_ROWS = 20_000
_MOST_FORWARD_STEPS = 50
_ESTIMATOR_SPELLINGS = ("model", "base", "method")


def _inner_folds(rows: Rows, context: StepContext) -> list[Fold]:
    """Rows that cannot be split are judged on themselves."""
    return context.splitter.folds(rows) or [Fold(np.arange(len(rows)), np.arange(len(rows)))]


def _split_list(rows: Rows, context: StepContext) -> list[tuple[Array, Array]]:
    return [(fold.train, fold.valid) for fold in _inner_folds(rows, context)]


def _forest(context: StepContext, trees: int) -> Any:
    from sklearn.ensemble import RandomForestRegressor

    # On 0/1 columns, squared error is the Gini impurity.
    return RandomForestRegressor(trees, max_features="sqrt", min_samples_leaf=2, random_state=context.seed)


def _response(rows: Rows, context: StepContext) -> Array:
    """The outcomes as scikit-learn wants them: flat when there is one, and of a size that its trees can split."""
    if not context.task.is_classification and has_extreme_target(rows):
        return precise_scale(rows).apply(rows.y)
    columns = outcomes(rows, context.task)
    return columns[:, 0] if columns.shape[1] == 1 else columns


@selection_step(
    "rfe",
    "Recursive elimination: fit, drop the weakest columns, repeat.",
    "the number that does best on inner folds",
    {
        "estimator": Option("linear", "Ridge or a forest.", one_of("linear", "trees"), _ESTIMATOR_SPELLINGS),
        "step": Option(None, "Columns to drop at a time, or a share; by default a twentieth.", whole(1) | SHARE),
    },
    tasks=SUPERVISED,
    needs_scaling=True,
)
def rfe(rows: Rows, context: StepContext, k: Count, estimator: str, step: float | None) -> Learned:
    from sklearn.feature_selection import RFE, RFECV
    from sklearn.linear_model import Ridge

    width = len(rows.features)
    if width == 1:
        return keep(rows, context, np.arange(1))
    sample = sampled(rows, _MOST_ROWS, context.seed)
    judge = Ridge() if estimator == "linear" else _forest(context, 30)
    if k is None:
        search = RFECV(judge, step=step or 0.05, cv=_split_list(sample, context), scoring="neg_mean_squared_error")
    else:
        search = RFE(judge, step=step or 0.05, n_features_to_select=count_of(k, width))
    return keep(rows, context, np.flatnonzero(search.fit(sample.values, _response(sample, context)).support_))


def _lasso_sizes(rows: Rows, context: StepContext, alpha: float | None) -> Array:
    from sklearn.linear_model import Lasso, LassoCV

    lasso = LassoCV(alphas=20, eps=0.01, cv=_split_list(rows, context)) if alpha is None else Lasso(alpha)
    fits = (lasso.fit(rows.values, outcome, sample_weight=rows.weight) for outcome in outcomes(rows, context.task).T)
    return np.max([np.abs(fit.coef_) for fit in fits], axis=0)


@selection_step(
    "model",
    "The columns that a lasso gives weight to, or that a forest finds important.",
    "all above the threshold",
    {
        "estimator": Option("lasso", "Which model judges.", one_of("lasso", "trees"), _ESTIMATOR_SPELLINGS),
        "alpha": Option(None, "The lasso's penalty; by default chosen on inner folds.", at_least(0)),
        "threshold": Option(None, "The size to exceed: 0 for the lasso, the mean for trees.", at_least(0)),
    },
    tasks=SUPERVISED,
    needs_scaling=True,
)
def model(
    rows: Rows, context: StepContext, k: Count, estimator: str, alpha: float | None, threshold: float | None
) -> Learned:
    sample = sampled(rows, _MOST_ROWS, context.seed)
    if estimator == "lasso":
        sizes, usual = _lasso_sizes(sample, context, alpha), 0.0
    else:
        sizes = _forest(context, 100).fit(sample.values, _response(sample, context), sample.weight).feature_importances_
        usual = sizes.mean()
    count = count_of(k or "all", len(sizes))
    if k is None or threshold is not None:
        count = min(count, int((sizes > (usual if threshold is None else threshold)).sum()))
    # The F statistic decides among the columns that the model has no use for.
    order = np.lexsort((np.nan_to_num(f_scores(sample, context.task)), sizes))
    return keep(rows, context, highest(order.argsort(), count))


@dataclass
class _Residuals:
    """One inner fold's columns, outcomes last, less what least squares on the chosen columns explains of them."""

    train: Array
    valid: Array
    width: int

    def __post_init__(self) -> None:
        means = self.train.mean(axis=0)
        self.train -= means
        self.valid -= means
        # With no more than this left of it, a column is a combination of the chosen ones.
        self._negligible = 1e-10 * _squares(self.train[:, : self.width])

    def error(self) -> float:
        return float(_squares(self.valid[:, self.width :]).sum()) / len(self.valid)

    def errors_with_each(self) -> Array:
        """The validation error if each column were chosen next."""
        (columns, outcome), (held, held_outcome) = (np.hsplit(part, [self.width]) for part in (self.train, self.valid))
        sizes = _squares(columns)
        slopes = columns.T @ outcome / np.where(sizes > self._negligible, sizes, np.inf)[:, np.newaxis]
        change = (slopes**2).sum(axis=1) * _squares(held) - 2 * (slopes * (held.T @ held_outcome)).sum(axis=1)
        return self.error() + change / len(held)

    def choose(self, position: int) -> None:
        column = self.train[:, position]
        if column @ column > self._negligible[position]:
            slopes = column @ self.train / (column @ column)
            self.train -= np.outer(column, slopes)
            self.valid -= np.outer(self.valid[:, position], slopes)


def _squares(columns: Array) -> Array:
    return np.einsum("ij,ij->j", columns, columns)


@selection_step(
    "forward",
    "Add one column at a time: the one that most improves a linear model on inner folds.",
    f"until none improves it, up to {_MOST_FORWARD_STEPS}",
    plan=at_most_columns(5000),
    tasks=SUPERVISED,
    takes_sparse=False,
)
def forward(rows: Rows, context: StepContext, k: Count) -> Learned:
    width = len(rows.features)
    count = count_of(k or _MOST_FORWARD_STEPS, width)
    if k is not None and count == width:
        return keep(rows, context, np.arange(width))
    # Each inner fold holds a copy of the sample.
    sample = sampled(rows, min(_MOST_ROWS, 10_000_000 // width), context.seed)
    table = np.hstack([sample.values, outcomes(sample, context.task)])
    folds = [_Residuals(table[fold.train], table[fold.valid], width) for fold in _inner_folds(sample, context)]
    chosen: list[int] = []
    while len(chosen) < count:
        errors = np.sum([fold.errors_with_each() for fold in folds], axis=0)
        errors[chosen] = np.inf
        if k is None and chosen and errors.min() >= sum(fold.error() for fold in folds):
            break
        chosen.append(int(errors.argmin()))
        for fold in folds:
            fold.choose(chosen[-1])
    return keep(rows, context, np.sort(chosen))
