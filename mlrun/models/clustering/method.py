"""What the clustering methods share: their count of clusters, and the refusal of tables too large for them."""

from dataclasses import dataclass
from typing import Any

from mlrun.config.settings import Space
from mlrun.core.capabilities import Capabilities
from mlrun.core.errors import ConfigError
from mlrun.core.rows import Rows
from mlrun.models.declaration import Params, Problem, Setting
from mlrun.models.scikit import ScikitModel, openmp_threads, weight_argument


@dataclass(frozen=True)
class Quadratic:
    """Work that grows with the square of the rows, and the most rows for which it is taken on."""

    most_rows: int
    # 0 where only the time is quadratic.
    bytes_per_pair: int = 0


# All distances as float64 come to 1.8 GB.
ALL_DISTANCES = Quadratic(15_000, bytes_per_pair=8)


class Clustering(ScikitModel):
    takes = Capabilities(needs_scaling=True, weights=False)
    instead = "It finds clusters in rows without a target: set task to clustering."

    def quadratic(self, setting: Setting, problem: Problem) -> Quadratic | None:
        return None

    def fit_estimator(self, estimator: Any, rows: Rows, setting: Setting) -> Any:
        """Known classes are only there to score against, so they are never passed on."""
        with openmp_threads(1):
            return estimator.fit(rows.values, **(weight_argument(rows) if self.takes.weights else {}))

    def has_count(self, setting: Setting) -> bool:
        return self.count_parameter is not None

    def canonical_name(self, parameter: str) -> str:
        return self.count_parameter if self.count_parameter and parameter in ("k", "n_clusters") else parameter

    def defaults(self, given: Setting, problem: Problem) -> Params:
        # The count stands only where no search and no `n_clusters: auto` could choose one.
        count = {str(self.count_parameter): min(3, problem.rows)} if self.has_count(given) else {}
        return {**count, **self.default_params}

    def space(self, given: Setting, problem: Problem) -> Space:
        counts: Space = {str(self.count_parameter): list(range(2, max(3, min(11, problem.rows))))}
        return {**(counts if self.has_count(given) else {}), **self.default_space}

    def check(self, setting: Setting, problem: Problem) -> None:
        super().check(setting, problem)
        for name in (self.count_parameter, "min_samples", "min_cluster_size"):
            value = setting.params.get(name or "")
            if isinstance(value, int) and value > problem.rows:
                hint = "Give a smaller number."
                raise ConfigError(f"{value} is more than the {problem.rows} rows.", hint=hint, key=f"params.{name}")
        if setting.params.get("metric") == "precomputed":
            hint = "Name a distance, such as euclidean or manhattan."
            raise ConfigError("The rows are features, not distances.", hint=hint, key="params.metric")
        limit = self.quadratic(setting, problem)
        if limit and problem.rows > limit.most_rows:
            cost = f"compare {problem.rows**2 // 2:,} pairs of them"
            if limit.bytes_per_pair:
                cost = f"need {problem.rows**2 * limit.bytes_per_pair / 1e9:,.1f} GB for their distances"
            raise ConfigError(
                f"{self.name} takes up to {limit.most_rows:,} rows. With {problem.rows:,} it would {cost}.",
                hint="Use kmeans, divisive or gmm, or fit on a sample and assign the rest with mlrun predict.",
                key="name",
            )
