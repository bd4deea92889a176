"""Projections of the whole table onto a few directions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mlrun.core.options import FLAG, SHARE, Option, Options, whole
from mlrun.core.rows import Array, Feature, Rows, dense
from mlrun.core.stored import stored
from mlrun.pipeline.declaration import STEPS, F, PlanContext, Step, StepContext, StepResult, step, unbounded
from mlrun.pipeline.size import check_size

STEPS["reduce"].add(Step("none", "Keep the columns themselves."))

# How many components of a sparse table are computed when a share of the variance is asked for.
_MAX_SPARSE_COMPONENTS = 300
# A component whose deviation is below this share of the first one's is rounding error, which whitening sets to 0.
_NEGLIGIBLE_DEVIATION = 1e-7


@stored("step.projection")
@dataclass(frozen=True, eq=False)
class Projection:
    """Projects the centred rows onto a few directions."""

    # Shape (columns, components).
    directions: Array
    centre: Array

    def apply(self, rows: Rows) -> Array:
        # Centring first would copy a dense table, and make a sparse one dense.
        return rows.values @ self.directions - self.centre @ self.directions


def _max_components(n_components: float, width: int, sparse: bool) -> int:
    if isinstance(n_components, int):
        return min(n_components, width)
    return min(_MAX_SPARSE_COMPONENTS, width) if sparse else width


def _plan_reduction(options: Options, context: PlanContext) -> Options:
    n_rows = context.profile.rows
    n_components = min(_max_components(options["n_components"], context.width, context.sparse), n_rows)
    check_size("The projection", max(n_rows, context.width), n_components, "Lower n_components.")
    return options


def _reduction_step(name: str, summary: str, default: float, **options: Option) -> Callable[[F], F]:
    count = Option(
        default,
        "How many components, or the share of the variance that they must hold.",
        whole(1) | SHARE,
        ("k", "components", "variance"),
    )
    return step(
        "reduce",
        name,
        summary,
        options={"n_components": count, **options},
        plan=_plan_reduction,
        lower_bound=unbounded,
        width=lambda arguments, width: _max_components(arguments["n_components"], width, sparse=False),
        needs_complete=True,
        needs_numeric=True,
        needs_scaling=True,
    )


def _components_to_compute(rows: Rows, n_components: float) -> int:
    is_sparse = not isinstance(rows.values, np.ndarray)
    return min(_max_components(n_components, len(rows.features), is_sparse), len(rows))


def _make_projection(
    rows: Rows, name: str, directions: Array, centre: Array, variance_shares: Array, n_components: float
) -> StepResult:
    """The projection onto `directions`. Where `n_components` is a share of the variance, onto as many as hold it."""
    if n_components < 1:
        count = np.searchsorted(np.cumsum(variance_shares), n_components, side="right") + 1
        directions = directions[:count]
    sources = tuple(dict.fromkeys(source for feature in rows.features for source in feature.sources))
    prefix = f"{sources[0]}.{name}" if len(sources) == 1 else name
    features = tuple(Feature(f"{prefix}{number + 1}", derived_from=sources) for number in range(len(directions)))
    return StepResult(Projection(np.ascontiguousarray(directions.T), centre), features)


class _Components(NamedTuple):
    centre: Array
    # Shape (components, columns), from the largest variance down.
    directions: Array
    variances: Array
    # Each one's share of the table's variance.
    shares: Array


def _is_tall(n_rows: int, width: int) -> bool:
    return width <= 1000 and n_rows >= 10 * width


def _is_decomposed_in_full(rows: Rows, count: int) -> bool:
    """Whether scikit-learn's `svd_solver="auto"` finds every component, so that one PCA answers for every count."""
    shape = rows.values.shape
    if not isinstance(rows.values, np.ndarray):
        # The sparse solver cannot give every component.
        return count == min(shape)
    return _is_tall(*shape) or max(shape) <= 500 or count >= 0.8 * min(shape)


def _all_components(values: Array) -> _Components:
    centre = values.mean(axis=0)
    centred = values - centre
    if _is_tall(*values.shape):
        eigenvalues, eigenvectors = np.linalg.eigh(centred.T @ centred)
        sums_of_squares = np.maximum(eigenvalues[::-1], 0)
        directions = eigenvectors.T[::-1]
    else:
        _, singular_values, directions = np.linalg.svd(centred, full_matrices=False)
        sums_of_squares = singular_values**2
    # As in the library, each direction's largest entry is positive.
    largest = np.take_along_axis(directions, np.abs(directions).argmax(axis=1, keepdims=True), axis=1)
    variances = sums_of_squares / max(len(values) - 1, 1)
    return _Components(centre, directions * np.sign(largest), variances, variances / (variances.sum() or 1))


def _first_components(rows: Rows, count: int, seed: int) -> _Components:
    from sklearn.decomposition import PCA

    fitted = PCA(count, random_state=seed).fit(rows.values)
    return _Components(fitted.mean_, fitted.components_, fitted.explained_variance_, fitted.explained_variance_ratio_)


@_reduction_step(
    "pca",
    "Principal components. Under scale: auto the numeric columns are standardised first.",
    0.95,
    whiten=Option(False, "Give every component variance 1.", FLAG),
)
def pca(rows: Rows, context: StepContext, n_components: float, whiten: bool) -> StepResult:
    """Find the directions of scikit-learn's PCA."""
    count = _components_to_compute(rows, n_components)
    if _is_decomposed_in_full(rows, count):
        components = context.shared("pca", lambda: _all_components(dense(rows.values)))
    else:
        components = _first_components(rows, count, context.seed)
    directions = components.directions[:count]
    if whiten:
        deviations = np.sqrt(components.variances[:count])
        divisors = np.where(deviations > _NEGLIGIBLE_DEVIATION * deviations[0], deviations, np.inf)
        directions = directions / divisors[:, np.newaxis]
    return _make_projection(rows, "pc", directions, components.centre, components.shares, n_components)


@_reduction_step("svd", "Truncated SVD: like pca without centring. The usual choice for text.", 100)
def svd(rows: Rows, context: StepContext, n_components: float) -> StepResult:
    """Fit a randomised SVD of the uncentred table, and keep its directions."""
    from sklearn.utils.extmath import randomized_svd

    values = rows.values
    count = _components_to_compute(rows, n_components)
    _, singular_values, directions = randomized_svd(values, count, n_iter=4, random_state=context.seed)
    entries = values if isinstance(values, np.ndarray) else values.data
    sum_of_squares = np.linalg.norm(entries) ** 2
    shares = singular_values**2 / sum_of_squares if sum_of_squares else np.zeros(len(directions))
    return _make_projection(rows, "svd", directions, np.zeros(values.shape[1]), shares, n_components)
