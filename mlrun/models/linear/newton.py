"""L2-penalised logistic regression by Newton's method, along a path of penalties.

The Hessian is the costly part, and changes little from one step or penalty to the next. It is therefore kept, with
BFGS corrections, until the steps stop shrinking quickly.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from mlrun.core.rows import Array
from mlrun.models.linear.coefficients import Coefficients

# Above this many coefficients, solving for a step costs more than a quasi-Newton method's extra passes.
MOST_COEFFICIENTS = 600
_MOST_STEPS = 200
_BLOCK_ROWS = 4096


def coefficient_count(shape: tuple[int, int], classes: int) -> int:
    return (min(shape) + 1) * (1 if classes == 2 else classes)


class _Loss:
    """The weighted log loss. Coefficients have a row for each output, and the intercept in their last column."""

    def __init__(self, values: Array, target: Array, weight: Array, classes: int) -> None:
        self.values, self.weight = values, weight
        # Two classes need only one output, for the second.
        self.truth = (np.arange(1 if classes == 2 else 0, classes)[:, None] == target).astype(np.float64)

    def at(self, coefficients: Array) -> tuple[float, Array]:
        """The loss and the probabilities, shape (outputs, rows)."""
        scores = coefficients[:, :-1] @ self.values.T + coefficients[:, -1:]
        binary = len(scores) == 1
        top = np.maximum(scores[0], 0) if binary else scores.max(axis=0)
        scores -= top
        odds = np.exp(scores)
        total = odds.sum(axis=0) + (np.exp(-top) if binary else 0)
        own = (self.truth * scores).sum(axis=0) - ((1 - self.truth[0]) * top if binary else 0)
        return float(self.weight @ (np.log(total) - own)), odds / total

    def gradient(self, probabilities: Array) -> Array:
        residuals = (probabilities - self.truth) * self.weight
        return np.column_stack([residuals @ self.values, residuals.sum(axis=1)])

    def hessian(self, probabilities: Array) -> Array:
        outputs, width = len(probabilities), self.values.shape[1] + 1
        hessian = np.zeros((outputs * width, outputs * width))
        for start in range(0, len(self.values), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            shares = probabilities[:, block]
            design = np.column_stack([self.values[block], np.ones(shares.shape[1])])
            if outputs == 1:
                design *= np.sqrt(self.weight[block] * shares[0] * (1 - shares[0]))[:, None]
                hessian += design.T @ design
                continue
            design *= np.sqrt(self.weight[block])[:, None]
            spread = (shares.T[:, :, None] * design[:, None, :]).reshape(len(design), -1)
            hessian -= spread.T @ spread
            for first in range(0, outputs * width, width):
                own = slice(first, first + width)
                hessian[own, own] += spread[:, own].T @ design
        return hessian


def newton_path(
    values: Array,
    target: Array,
    weight: Array,
    classes: int,
    strengths: Sequence[float],
    check_deadline: Callable[[], None],
    tolerance: float = 1e-6,
) -> Iterator[Coefficients]:
    """The optimum for each penalty strength (1/C), each starting from the one before.

    A fit ends when a step promises to lower the loss by less than `tolerance` squared of it.
    """
    means = values.mean(axis=0)
    values = values - means
    basis = None
    if values.shape[1] > len(values):
        # The optimum lies in the span of the rows, and the penalty does not mind a rotation.
        basis, triangle = np.linalg.qr(values.T)
        values = triangle.T
    loss = _Loss(values, target, weight, classes)
    coefficients = np.zeros((len(loss.truth), values.shape[1] + 1))
    penalised = np.ones_like(coefficients)
    penalised[:, -1] = 0
    fit, probabilities = loss.at(coefficients)
    slope, hessian = loss.gradient(probabilities), loss.hessian(probabilities)
    for strength in strengths:
        ridge = strength * penalised
        inverse = _inverse(hessian, ridge)
        promises = [np.inf] * 3
        for _ in range(_MOST_STEPS):
            check_deadline()
            gradient = (slope + ridge * coefficients).ravel()
            # A step's promise is how far it should lower the loss. Three steps must cut it to a fifth.
            if gradient @ inverse @ gradient > 0.2 * promises[-3]:
                hessian = loss.hessian(probabilities)
                inverse, promises = _inverse(hessian, ridge), [np.inf] * 3
            step = -inverse @ gradient
            promises.append(float(-gradient @ step))
            objective = fit + (ridge * coefficients**2).sum() / 2
            if promises[-1] <= max(tolerance**2, 1e-13) * (objective + 1e-3):
                break
            # Halve the step until it keeps a little of its promise (Armijo's rule).
            for length in 0.5 ** np.arange(30):
                moved = coefficients + length * step.reshape(coefficients.shape)
                fit, probabilities = loss.at(moved)
                if fit + (ridge * moved**2).sum() / 2 <= objective - 1e-4 * length * promises[-1]:
                    break
            coefficients, slope = moved, loss.gradient(probabilities)
            _correct(inverse, length * step, (slope + ridge * coefficients).ravel() - gradient)
        weights = coefficients[:, :-1].copy() if basis is None else coefficients[:, :-1] @ basis.T
        intercepts = coefficients[:, -1] - weights @ means
        yield Coefficients(weights, intercepts - (intercepts.mean() if classes > 2 else 0), "softmax")


def _inverse(hessian: Array, ridge: Array) -> Array:
    # The slight damping covers the directions that change nothing, such as raising every class's intercept.
    return np.linalg.inv(hessian + np.diag(ridge.ravel() + 1e-10 * np.diag(hessian) + 1e-12))


def _correct(inverse: Array, step: Array, gradient_change: Array) -> None:
    """The BFGS update, in place."""
    curvature = step @ gradient_change
    if curvature > 0:
        mapped = inverse @ gradient_change / curvature
        half = np.outer(step, (1 + gradient_change @ mapped) / (2 * curvature) * step - mapped)
        inverse += half + half.T
