"""Learns the kernel and the noise, by gradient steps on the marginal likelihood of small batches of rows.

scikit-learn's process takes all rows in every step and learns only a length for each feature. Small batches make the
cost independent of the rows, and leave time to learn how features combine as well.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mlrun.core.rows import Array
from mlrun.models.gaussian_process.kernel import Kernel, inverse_factor, soft_clip

# As a share of the signal's variance. With less, single precision could not factor the kernel matrix.
_MIN_NOISE = 3e-4
_MIN_SMOOTHNESS = 0.01
# Where the steps start: rows about 0.7 apart, and the signal, the noise and the smoothness.
_FIRST_RADIUS = 0.5
_FIRST_LEVELS = (1.0, 0.2, 0.03)
# The rows' spread is measured on about this many of them.
_SPREAD_ROWS = 5000
_MIN_VARIANCE = 1e-4
_RATE = 0.3
# A batch of neighbours is the nearest part of a sample this many times as large.
_NEIGHBOURHOODS = 30
# Adam's two decays, short for a run of few steps, and the size of gradient below which steps shrink.
_MEAN_DECAY = 0.6
_SQUARE_DECAY = 0.9
_SMALL_GRADIENT = 0.1


@dataclass(frozen=True)
class Observations:
    """Values with their targets, shape (rows, outputs) with unit variance, and weights with a mean of 1."""

    values: Array
    targets: Array
    weight: Array

    def __len__(self) -> int:
        return len(self.values)

    def take(self, positions: Array) -> "Observations":
        """The observations at these positions."""
        return Observations(self.values[positions], self.targets[positions], self.weight[positions])


@dataclass(frozen=True)
class Hyperparameters:
    """What is learned, or its gradient. `levels` are the logarithms of the signal, the noise and the smoothness."""

    log_scales: Array
    # Its diagonal stays 1.
    mixing: Array
    levels: Array

    @property
    def kernel(self) -> Kernel:
        """The kernel that these describe."""
        return Kernel(self.mixing * np.exp(self.log_scales), math.exp(self.levels[2]) + _MIN_SMOOTHNESS)

    def noise(self, weight: Array) -> Array:
        """Each row's noise, as a share of the signal's variance."""
        return math.exp(self.levels[1] - self.levels[0]) / weight + _MIN_NOISE

    def parts(self) -> tuple[Array, Array, Array]:
        """The three arrays themselves, to be updated in place."""
        return self.log_scales, self.mixing, self.levels


def likelihood_gradient(at: Hyperparameters, batch: Observations) -> Hyperparameters:
    """The gradient of twice the log likelihood, averaged over the outputs, in the precision of the batch."""
    kernel = at.kernel
    signal = math.exp(at.levels[0])
    noise = at.noise(batch.weight)
    points = kernel.points(batch.values)
    points = (points - points.mean(axis=0)).astype(batch.targets.dtype)
    radii = kernel.radii(points, points)
    similarity = np.exp(kernel.smoothness - radii)
    factor = inverse_factor(similarity + np.diag(noise.astype(points.dtype)))
    inverse = factor.T @ factor
    solved = inverse @ batch.targets
    # Each `by_x` is the gradient with respect to x, from the kernel matrix's entries back to the hyperparameters.
    by_entry = solved @ (solved.T / (signal * solved.shape[1])) - inverse
    by_noise = by_entry.diagonal().copy()

    by_log_entry = by_entry * similarity
    pull = by_log_entry / radii
    by_smoothness = by_log_entry.sum() - kernel.smoothness * pull.sum()
    np.fill_diagonal(pull, 0)
    by_point = 2 * (pull @ points - pull.sum(axis=1, keepdims=True) * points)
    by_mixing = soft_clip(batch.values).T @ by_point * np.exp(at.log_scales)
    np.fill_diagonal(by_mixing, 0)
    by_levels = [
        by_log_entry.sum() + _MIN_NOISE * by_noise.sum(),
        by_noise @ (noise - _MIN_NOISE),
        by_smoothness * (kernel.smoothness - _MIN_SMOOTHNESS),
    ]
    return Hyperparameters((by_point * points).sum(axis=0), by_mixing, np.array(by_levels))


def learn_hyperparameters(
    rows: Observations, steps: int, batch_size: int, mixing: float, seed: int, check_deadline: Callable[[], None]
) -> Hyperparameters:
    """Maximise the likelihood with Adam. `mixing` is how freely features may combine: at 0, each only gets a scale."""
    width = rows.values.shape[1]
    generator = np.random.default_rng(seed)
    sample = soft_clip(rows.values[:: len(rows) // _SPREAD_ROWS + 1])
    spread = math.sqrt(sample.var(axis=0).sum() + _MIN_VARIANCE)
    state = Hyperparameters(np.full(width, math.log(_FIRST_RADIUS / spread)), np.eye(width), np.log(_FIRST_LEVELS))
    optimisers = [_Adam(state.log_scales), _Adam(state.mixing), _Adam(state.levels)]
    rates = [1.0, mixing / math.sqrt(width), 1.0]
    # The priors, which pull towards equal scales and no mixing, weigh against all rows and not only the batch.
    prior = min(1.0, batch_size / len(rows))
    for step in range(steps):
        check_deadline()
        positions = _batch(rows, state.kernel if step % 2 else None, batch_size, generator)
        gradient = likelihood_gradient(state, rows.take(positions))
        gradient.log_scales[:] -= prior * (state.log_scales - state.log_scales.mean())
        gradient.mixing[:] -= prior * width * (state.mixing - np.eye(width))
        slowing = min(1.0, 2 * (1 - step / steps))
        for part, slope, optimiser, rate in zip(state.parts(), gradient.parts(), optimisers, rates, strict=True):
            part += _RATE * slowing * rate * optimiser.direction(slope)
    return state


def _batch(rows: Observations, near_under: Kernel | None, size: int, generator: np.random.Generator) -> Array:
    """Random rows show the broad shape. A row's neighbours show the detail that a large table can resolve."""
    pool_size = size * _NEIGHBOURHOODS if near_under else size
    pool = generator.choice(len(rows), min(len(rows), pool_size), replace=False)
    if near_under is None or len(pool) <= size:
        return pool
    points = near_under.points(rows.values[pool])
    from_first = near_under.radii(points[:1], points)[0]
    return pool[np.argpartition(from_first, size)[:size]]


class _Adam:
    def __init__(self, like: Array) -> None:
        self._mean = np.zeros_like(like)
        self._square = np.zeros_like(like)
        self._steps = 0

    def direction(self, gradient: Array) -> Array:
        self._steps += 1
        self._mean += (1 - _MEAN_DECAY) * (gradient - self._mean)
        self._square += (1 - _SQUARE_DECAY) * (gradient**2 - self._square)
        size = np.sqrt(self._square / (1 - _SQUARE_DECAY**self._steps))
        return self._mean / (1 - _MEAN_DECAY**self._steps) / (size + _SMALL_GRADIENT)
