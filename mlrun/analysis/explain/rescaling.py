"""Carries SHAP values from a model's own scores to the output that `predict` gives.

Calibration, a transformed target or a link function lies between the two. None of them is looked up: the curve from
score to output is read off the saved predictor's answers, so the values add up whatever it does.
"""

import numpy as np

from mlrun.core.rows import Array


def against_other_classes(values: Array, base: Array) -> tuple[Array, Array, Array]:
    """From class scores to each class's margin over the others, which is its log-odds under a softmax.

    `values` has shape (rows, classes, features) and `base` (rows, classes). Gives the values, base and total margins.
    """
    from scipy.special import logsumexp, softmax

    total = base + values.sum(axis=2)
    hide_own = np.where(np.eye(base.shape[1]), -np.inf, 0)

    def margins(scores: Array) -> Array:
        return scores - logsumexp(scores[:, None, :] + hide_own, axis=2)

    rivals = softmax((base + total)[:, None, :] / 2 + hide_own, axis=2)
    return values - rivals @ values, margins(base), margins(total)


def rescaled(values: Array, base: Array, total: Array, output: Array) -> tuple[Array, Array]:
    """The values (rows, features) and base of one output, in its units. `total` is each row's own score.

    A row's values are multiplied by the slope of the curve between the base and that row, as in DeepLIFT's rescale
    rule. This keeps their proportions, and is exact where the curve is a line.
    """
    direction = -1 if (total - total.mean()) @ (output - output.mean()) < 0 else 1
    scores, outputs = np.sort(total), np.sort(output)[::direction]
    new_base = np.interp(base, scores, outputs)
    rise, run = np.interp(total, scores, outputs) - new_base, total - base
    overall_slope = direction * output.std() / (total.std() or 1)
    slope = np.divide(rise, run, out=np.full(len(run), overall_slope), where=np.abs(run) > 1e-6 * total.std())
    moved = values * slope[:, None]

    # Among several classes one score does not quite decide the output. What remains is shared by size.
    remainder, sizes = output - new_base - moved.sum(axis=1), np.abs(values).sum(axis=1)
    share = np.divide(remainder, sizes, out=np.zeros(len(sizes)), where=sizes > 0)
    moved += np.abs(values) * share[:, None]
    return moved, np.where(sizes > 0, new_base, output)
