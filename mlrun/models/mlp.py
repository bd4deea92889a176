"""The multi-layer perceptron, stored as its weight matrices."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlrun.config.settings import Range
from mlrun.core.capabilities import Capabilities
from mlrun.core.errors import ConfigError
from mlrun.core.options import COUNT
from mlrun.core.rows import Array, Rows
from mlrun.core.stored import stored
from mlrun.core.task import Task
from mlrun.core.threads import map_row_blocks
from mlrun.models import private_api
from mlrun.models.declaration import MODELS, FitContext, Fitted, Params, Problem, Runtime, Setting
from mlrun.models.early_stopping import EPOCH_STOPPING_OPTION, fit_best_epoch, read_epoch_stopping
from mlrun.models.memory import FLOAT_BYTES, FitShape
from mlrun.models.protocols import TargetScaling
from mlrun.models.rescaling import fit_on_scaled_target
from mlrun.models.scikit import ScikitModel, check_flags
from mlrun.models.scores import LINKS, sigmoid

_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda values: values,
    "logistic": sigmoid,
    "tanh": np.tanh,
    "relu": lambda values: np.maximum(values, 0, out=values),
}
_OUTPUT_LINKS = {"logistic": "softmax", "softmax": "softmax", "identity": "identity", "exp": "exp"}
# A block's hidden layers stay in the processor's cache.
_BLOCK_ROWS = 1024
# The share of each epoch's weights in their running average.
_AVERAGING_RATE = 0.25


@stored("network")
@dataclass(frozen=True)
class Network(Fitted):
    """A fitted MLP: the weights and biases of each layer."""

    weights: list[Array]
    biases: list[Array]
    activation: str
    link: str

    def predict(self, rows: Rows, threads: int = 1) -> Array:
        return map_row_blocks(self._forward, rows.values, _BLOCK_ROWS, threads)

    def _forward(self, values: Array) -> Array:
        for weights, biases in zip(self.weights[:-1], self.biases[:-1], strict=True):
            values = _ACTIVATIONS[self.activation](values @ weights + biases)
        return LINKS[self.link]((values @ self.weights[-1] + self.biases[-1]).astype(np.float64))

    def moved_towards(self, other: "Network", share: float) -> "Network":
        """The network whose weights lie `share` of the way from these to those of `other`."""

        def mix(ours: list[Array], theirs: list[Array]) -> list[Array]:
            return [old + share * (new - old) for old, new in zip(ours, theirs, strict=True)]

        return replace(self, weights=mix(self.weights, other.weights), biases=mix(self.biases, other.biases))


@MODELS.declare
class Mlp(ScikitModel):
    """scikit-learn's MLP, with early stopping on the experiment's own kind of holdout."""

    name = "mlp"
    summary = "A small neural network. With scale_target, a numeric target is standardised for the fit."
    estimators = {
        "classification": "sklearn.neural_network.MLPClassifier",
        "regression": "sklearn.neural_network.MLPRegressor",
    }
    options = EPOCH_STOPPING_OPTION
    default_capabilities = Capabilities(sparse=True, needs_scaling=True)
    seeded = True
    runtime = Runtime(watches_deadline=True)
    extra_params = ("early_stopping", "scale_target")
    complexity = {"alpha": -1}
    in_units = {"weights": ("alpha",)}
    default_space = {
        "hidden_layer_sizes": [[64], [128, 64], [256, 128], [256, 128, 64]],
        "alpha": Range(low=1e-5, high=1.0, log=True),
        "learning_rate_init": Range(low=3e-4, high=1e-2, log=True),
    }
    default_starting_points = [
        {"hidden_layer_sizes": [64], "alpha": 0.1, "learning_rate_init": 3e-3},
        {"hidden_layer_sizes": [128, 64], "alpha": 1e-3, "learning_rate_init": 3e-3},
        {"hidden_layer_sizes": [256, 128, 64], "alpha": 1e-4, "learning_rate_init": 2e-3},
    ]

    def working_bytes(self, setting: Setting, shape: FitShape) -> float:
        widths = [shape.columns, *np.ravel(setting.params.get("hidden_layer_sizes", 100)), shape.outputs]
        # Each weight has a gradient, two moments, an update and its best value so far.
        return 6 * FLOAT_BYTES * float(np.dot(widths[:-1], widths[1:]))

    def target_scaling(self, setting: Setting) -> TargetScaling | None:
        # Under squared errors, `scale_target` sees to it.
        return "log_link" if setting.params.get("loss") == "poisson" else None

    def defaults(self, given: Setting, problem: Problem) -> Params:
        wide = bool(problem.text_columns) or len(problem.features) > 500
        if wide:
            layers = [32]
        elif len(problem.task.classes) > 10:
            layers = [256, 128]
        else:
            layers = [128, 64]
        params: Params = {"hidden_layer_sizes": layers, "alpha": 1e-3}
        if problem.task.name == "regression" and given.params.get("loss") != "poisson":
            params["scale_target"] = True
        if given.params.get("solver") == "lbfgs":
            return params
        return params | {
            "learning_rate_init": 1e-3 if wide else 5e-3,
            "batch_size": int(np.clip(2 ** round(np.log2(1.5 * problem.rows**0.5)), 16, 512)),
            "max_iter": int(np.clip(4e6 // problem.rows, 20, 200)),
            "early_stopping": True,
            "validation_fraction": 0.1 if problem.rows > 2000 else 0.15,
            "n_iter_no_change": 5 if problem.rows > 50_000 else 10,
        }

    def check(self, setting: Setting, problem: Problem) -> None:
        super().check(setting, problem)
        check_flags(setting, "early_stopping", "scale_target")
        sizes = setting.params.get("hidden_layer_sizes", [])
        if not all(map(COUNT.allows, sizes if isinstance(sizes, list | tuple) else [sizes])):
            raise ConfigError("Layer sizes must be positive whole numbers.", key="params.hidden_layer_sizes")
        if read_epoch_stopping(setting) and setting.params.get("solver") == "lbfgs":
            raise ConfigError("lbfgs has no epochs to stop after.", hint="Use adam or sgd.", key="params.solver")

    def fit(self, rows: Rows, setting: Setting, context: FitContext) -> Fitted:
        return fit_on_scaled_target(self.fit_one, rows, setting, context)

    def fit_one(self, rows: Rows, setting: Setting, context: FitContext) -> Fitted:
        estimator = self.build(setting, context)
        stopping = read_epoch_stopping(setting)
        if stopping is None:
            private_api.call_before_each_mlp_step(estimator, context.check_deadline)
            return self.to_fitted(self.fit_estimator(estimator, rows, setting), context.task)
        average: Network | None = None

        def snapshots() -> Iterator[Network]:
            # The running average of the weights is free of the steps' noise, and usually the better model.
            nonlocal average
            latest = self.to_fitted(estimator, context.task)
            average = average.moved_towards(latest, _AVERAGING_RATE) if average else latest
            yield from (latest, average)

        target = rows.y if context.task.is_classification else rows.y.astype(np.float32)
        single = replace(rows, values=rows.values.astype(np.float32), target=target)
        return fit_best_epoch(estimator, snapshots, single, stopping, context)

    def to_fitted(self, estimator: Any, task: Task) -> Network:
        weights = [layer.copy() for layer in estimator.coefs_]
        biases = [layer.copy() for layer in estimator.intercepts_]
        return Network(weights, biases, estimator.activation, _OUTPUT_LINKS[estimator.out_activation_])
