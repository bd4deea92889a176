"""Projections of the whole table onto a few directions."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mlrun.core.rows import Array, Feature, Rows
from mlrun.core.stored import stored
from mlrun.pipeline.declaration import STEPS, F, Learned, PlanContext, Step, StepContext, any_sign, step
from mlrun.pipeline.options import FLAG, SHARE, Option, Options, whole
from mlrun.pipeline.size import check_size
from mlrun.pipeline.stages import dense

STEPS["reduce"].add(Step("none", "Keep the columns themselves."))

# How many components of a sparse table are computed when a share of the variance is asked for.
_MOST_SPARSE_COMPONENTS = 300


@stored("step.projection")
@dataclass(frozen=True, eq=False)
class Projection:
    # Shape (columns, components).
    directions: Array
    centre: Array

    def apply(self, rows: Rows) -> Array:
        if isinstance(rows.values, np.ndarray):
            return (rows.values - self.centre) @ self.directions
        return rows.values @ self.directions - self.centre @ self.directions


def _most_components(n_components: float, width: int, sparse: bool) -> int:
    if isinstance(n_components, int):
        return min(n_components, width)
    return min(_MOST_SPARSE_COMPONENTS, width) if sparse else width


def _plan(options: Options, site: PlanContext) -> Options:
    most = min(_most_components(options["n_components"], site.width, site.sparse), site.outline.rows)
    check_size("The projection", max(site.outline.rows, site.width), most, "Lower n_components.")
    return options


def _reduction(name: str, summary: str, default: float, **options: Option) -> Callable[[F], F]:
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
        plan=_plan,
        lowest=any_sign,
        width=lambda arguments, width: _most_components(arguments["n_components"], width, sparse=False),
        needs_complete=True,
        needs_numeric=True,
        needs_scaling=True,
    )


def _computed(rows: Rows, n_components: float) -> int:
    return min(_most_components(n_components, len(rows.features), not isinstance(rows.values, np.ndarray)), len(rows))


def _learned(rows: Rows, name: str, directions: Array, centre: Array, shares: Array, n_components: float) -> Learned:
    if n_components < 1:
        directions = directions[: np.searchsorted(np.cumsum(shares), n_components, side="right") + 1]
    sources = tuple(dict.fromkeys(source for feature in rows.features for source in feature.sources))
    prefix = f"{sources[0]}.{name}" if len(sources) == 1 else name
    features = tuple(Feature(f"{prefix}{number + 1}", derived_from=sources) for number in range(len(directions)))
    return Learned(Projection(np.ascontiguousarray(directions.T), centre), features)


@_reduction(
    "pca",
    "Principal components. Under scale: auto the numeric columns are standardised first.",
    0.95,
    whiten=Option(False, "Give every component variance 1.", FLAG),
)
def pca(rows: Rows, context: StepContext, n_components: float, whiten: bool) -> Learned:
    from sklearn.decomposition import PCA

    count = _computed(rows, n_components)
    # The sparse solver cannot give every component.
    values = dense(rows.values) if count == min(rows.values.shape) else rows.values
    fitted = PCA(count, random_state=context.seed).fit(values)
    directions = fitted.components_
    if whiten:
        deviations = np.sqrt(fitted.explained_variance_)
        directions = directions / np.where(deviations > 1e-7 * deviations[0], deviations, np.inf)[:, np.newaxis]
    return _learned(rows, "pc", directions, fitted.mean_, fitted.explained_variance_ratio_, n_components)


@_reduction("svd", "Truncated SVD: like pca without centring. The usual choice for text.", 100)
def svd(rows: Rows, context: StepContext, n_components: float) -> Learned:
    from sklearn.utils.extmath import randomized_svd

    values = rows.values
    _, singular, directions = randomized_svd(values, _computed(rows, n_components), n_iter=4, random_state=context.seed)
    total = np.linalg.norm(values if isinstance(values, np.ndarray) else values.data) ** 2
    return _learned(rows, "svd", directions, np.zeros(values.shape[1]), singular**2 / (total or 1.0), n_components)
