"""Binary logistic regression with an L1 penalty, as a series of weighted lasso fits (the method of glmnet).

The library's only solver for it, saga, needs many hundreds of passes over the rows.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from mlrun.core.rows import Array
from mlrun.models.linear.centred import Centred
from mlrun.models.linear.coefficients import Coefficients
from mlrun.models.scores import sigmoid

_MOST_STEPS = 100
# A fit ends when a step lowers the objective by less than this share of it.
_CONVERGED = 1e-8


def reweighted_path(
    values: Array,
    target: Array,
    weight: Array,
    l1_ratio: float,
    strengths: Sequence[float],
    check_deadline: Callable[[], None],
) -> Iterator[Coefficients]:
    """The optimum for each penalty strength (1/C), each starting from the one before."""

    def objective(slopes: Array, scores: Array, strength: float) -> float:
        penalty = l1_ratio * np.abs(slopes).sum() + (1 - l1_ratio) / 2 * slopes @ slopes
        return weight @ (np.logaddexp(0, scores) - target * scores) + strength * penalty

    # The slopes, then the intercept.
    current, scores = np.zeros(values.shape[1] + 1), np.zeros(len(values))
    for strength in strengths:
        reached = objective(current[:-1], scores, strength)
        for _ in range(_MOST_STEPS):
            check_deadline()
            probabilities = sigmoid(scores)
            curvature = np.maximum(probabilities * (1 - probabilities), 1e-6)
            working = (scores + (target - probabilities) / curvature)[:, None]
            shares = weight * curvature / (weight @ curvature)
            problem = Centred(values, working, weight * curvature, shares @ values, shares @ working)
            start = Coefficients(current[None, :-1], current[-1:], "identity")
            proposal, _ = problem.lasso(strength / problem.total_weight, start, l1_ratio=l1_ratio, tol=1e-9)
            step = np.append(proposal.weights, proposal.intercepts) - current
            change = values @ step[:-1] + step[-1]
            before = reached
            for length in 0.5 ** np.arange(20):
                reached = objective((current + length * step)[:-1], scores + length * change, strength)
                if reached <= before:
                    break
            current, scores = current + length * step, scores + length * change
            if before - reached <= _CONVERGED * reached:
                break
        yield Coefficients(current[None, :-1], current[-1:], "softmax")
