"""The scikit-learn objects of a saved model: written by skops, and read against a fixed allow-list."""

from typing import Any

from mlrun.core.errors import RunError, StoredRunError

# skops trusts scikit-learn's public estimators and NumPy's arrays by itself. These are the parts that they hold.
ALLOWED_TYPES = (
    "builtins.dict",
    "builtins.slice",
    "collections.OrderedDict",
    "numpy.dtype",
    "scipy.sparse._csr.csr_array",
    "scipy.sparse._csr.csr_matrix",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.metrics._dist_metrics.ChebyshevDistance64",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.metrics._dist_metrics.ManhattanDistance64",
    "sklearn.metrics._dist_metrics.MinkowskiDistance64",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.tree._tree.Tree",
)


def dump_estimators(estimators: list[Any]) -> bytes:
    import skops.io
    from skops.io.exceptions import UnsupportedTypeException

    try:
        return skops.io.dumps(estimators)
    except (UnsupportedTypeException, TypeError, RecursionError) as error:
        raise RunError(
            f"The model cannot be saved without pickle: {error}",
            hint="Let a fitted estimator hold only arrays, plain data, other estimators and named functions.",
        ) from error


def load_estimators(content: bytes, trust: bool) -> list[Any]:
    import skops.io
    from skops.io.exceptions import UntrustedTypesFoundException

    try:
        return skops.io.loads(content, trusted=list(ALLOWED_TYPES))
    except UntrustedTypesFoundException:
        outside = [name for name in skops.io.get_untrusted_types(data=content) if name not in ALLOWED_TYPES]
    if not trust:
        raise StoredRunError(
            f"The model holds types outside the allow-list: {', '.join(outside)}.",
            hint="Loading them runs their code. Pass --trust if you know where this run came from.",
        )
    try:
        return skops.io.loads(content, trusted=[*ALLOWED_TYPES, *outside])
    except ImportError as error:
        raise StoredRunError(
            f"The model needs code that cannot be imported: {error}.",
            hint="Install its package, or put its module in the working folder.",
        ) from error
